# Makes the test images from this machine's own programs, so that no test needs a registry.
export TEST_IMAGE=localhost/agent-spaces:test
export TEST_IMAGE_MINIMAL=localhost/agent-spaces:minimal
export TEST_IMAGE_BUSYBOX=localhost/busybox:test
PAUSE_IMAGE=localhost/pause:test

# Taken whole but for their manuals. What they depend on comes along only if `ldd` names it.
PACKAGES=(coreutils dash grep sed mawk findutils tar gzip procps curl ripgrep openssl ca-certificates
  python3-minimal python3.11-minimal libpython3.11-minimal libpython3.11-stdlib
  python3-{numpy,pandas,pandas-lib,matplotlib,dateutil,tz,six,pil,cycler,kiwisolver,contourpy,pyparsing,packaging}
  python3-pkg-resources python-matplotlib-data fonts-dejavu-core tzdata)

# copy_files ROOT: copies the paths on stdin, and the libraries that they load, to the same places under ROOT.
copy_files() {
  local paths
  paths=$(xargs -rd '\n' sh -c 'find "$@" -maxdepth 0 ! -xtype d 2>/dev/null; :' sh)
  cut -c2- <<<"$paths" | tar -cC / --no-recursion -T - | tar -xC "$1"
  { xargs -rd '\n' sh -c 'find "$@" -maxdepth 0 -type f \( -perm -100 -o -name "*.so*" \)' sh <<<"$paths" |
    xargs -rd '\n' ldd 2>/dev/null || :; } | awk '/^\t/ { print $2 == "=>" ? $3 : $1 }' | grep ^/ | sort -u |
    xargs -rn1 cp -Ln --parents -t "$1"
}

# copy_program FILE ROOT/PATH
copy_program() {
  install "$1" "$2"
  ldd "$1" | grep -o '/[^ ]*' | xargs cp -Ln --parents -t "${2%%/*}"
}

new_root() {
  mkdir -p "$1"/{etc,tmp,usr/{bin,sbin,lib,lib64,local/bin}}
  chmod 1777 "$1/tmp"
  ln -s usr/{bin,sbin,lib,lib64} "$1"
}

# add_image NAME COMMAND_AS_JSON LAYER...: writes its configuration, and prints its entry in the archive's manifest.
add_image() {
  local config=${1//[\/:]/-}.json digests layers
  digests=$(sha256sum "${@:3}" | awk '{ printf "\"sha256:%s\",", $1 }')
  layers=$(printf '"%s",' "${@:3}")
  cat >"$config" <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "rootfs": {"type": "layers", "diff_ids": [${digests%,}]},
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": $2}}
END
  echo "{\"Config\": \"$config\", \"RepoTags\": [\"$1\"], \"Layers\": [${layers%,}]}"
}

# Takes the entries that add_image printed, and replaces the working folder by images.tar.
write_archive() {
  paste -sd, | sed 's/.*/[&]/' >manifest.json
  tar -cf ../images.tar ./*.json ./*.tar --transform 's,^\./,,'
  rm -r "$PWD"
}

make_images() {
  umask 022
  mkdir work
  cd work
  unpack_packages busybox-static
  for root in busybox minimal full; do new_root $root; done

  cp bin/busybox busybox/bin/
  chroot busybox /bin/busybox --install /bin

  copy_program "$bun" minimal/usr/local/bin/bun
  copy_program /usr/bin/bash minimal/usr/bin/bash

  dpkg -L "${PACKAGES[@]}" | grep ^/ | grep -Ev '^/usr/share/(doc|man|info|locale)/|/tests?/|/sample_data/' |
    cat - <(echo /etc/ssl/certs/ca-certificates.crt) | copy_files full
  ln -s mawk full/usr/bin/awk
  printf '%s\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/:/bin/false >full/etc/passwd
  printf '%s\n' root:x:0: nogroup:x:65534: >full/etc/group
  chroot full /usr/bin/python3 -m compileall -qq /usr/lib/python3 /usr/lib/python3.11
  chroot full /usr/bin/python3 -Bc 'import numpy, pandas, matplotlib.pyplot, ssl, sqlite3'
  rm -rf full/root full/tmp/*

  for root in busybox minimal full; do tar -C $root -cf $root.tar .; done
  {
    add_image $PAUSE_IMAGE '["sh", "-c", "trap exit TERM; sleep inf & wait"]' busybox.tar
    add_image $TEST_IMAGE_BUSYBOX '["sh"]' busybox.tar
    add_image $TEST_IMAGE_MINIMAL '["bash"]' minimal.tar
    add_image $TEST_IMAGE '["bash"]' minimal.tar full.tar
  } | write_archive
}

# Sets `images` to an archive that both engines can load. It is made anew when this file or Bun changes.
prepare_images() {
  local bun folder
  bun=$(cd "$here/../.." && node -e 'import("./build/backends/bubblewrap/programs.js").then((m) => console.log(m.findBun()))') ||
    die "needs the built project. Run: npm run setup"
  install_packages "${PACKAGES[@]}"
  folder=$caches/images-$({ cat "$here/images.sh" && "$bun" --revision; } | sha256sum | cut -c-12)
  fill_once "$folder" make_images
  images=$folder/images.tar
}
