# What with-docker and with-kubernetes share: set-up, the engine's namespaces, and cleaning up.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
caches=${XDG_CACHE_HOME:-${HOME-}/.cache}/agent-spaces

die() {
  echo "${0##*/}: $*" >&2
  exit 125
}

# One line for each cgroup hierarchy: its folder under /sys/fs/cgroup, its controllers, and our place in it.
hierarchies() {
  awk -F: '$2 { d = $2; sub("name=", "", d); print d, $2, $3 } !$2 { print "unified - " $3 }' /proc/self/cgroup
}

check_machine() {
  (($#)) || die "usage: ${0##*/} COMMAND..."
  ((EUID == 0)) || die "needs root."
  command -v apt-get >/dev/null || die "needs Debian 12."
  grep -q :memory: /proc/self/cgroup || die "needs cgroup v1. Boot with systemd.unified_cgroup_hierarchy=0."
}

install_packages() {
  [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]] || return 0
  echo "Installing with apt-get: $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@"
} >&2 </dev/null

# Unpacks Debian's packages into the working folder, so that no system service is registered or started.
unpack_packages() {
  apt-get update -qq
  apt-get download -qq -o APT::Sandbox::User=root "$@"
  for deb in *.deb; do
    dpkg -x "$deb" .
    rm "$deb"
  done
}

install_from_conda() {
  command -v micromamba >/dev/null ||
    die "needs micromamba, for $*. Put it on PATH: the Mamba project's manual has it under \"Micromamba Installation\"."
  micromamba create -qy -p "$PWD/conda" -c conda-forge "$@"
}

# fill_once FOLDER FUNCTION: runs FUNCTION in the empty FOLDER, unless that has succeeded before.
fill_once() {
  mkdir -p "$1"
  (
    cd "$1"
    flock 9
    [[ ! -e complete ]] || exit 0
    echo "Filling $1"
    find . -mindepth 1 ! -name lock -delete
    "$2"
    touch "$1/complete"
  ) 9>"$1/lock" >&2 </dev/null
}

# clone FROM TO: an engine never changes a layer's files, so those are shared. Its databases it does change.
clone() {
  cp -al "$1/." "$2" 2>/dev/null || cp -a --remove-destination "$1/." "$2"
  (cd "$1" && find . -maxdepth 3 -name '*.db' -exec cp --remove-destination {} "$2/{}" \;)
}

# Loading the images takes ten times as long as a start, so what the first engine made of them is kept for the next.
keep_loaded() {
  for part in "${image_store[@]}"; do
    mkdir -p "$part"
    clone "$dir/$part" "$PWD/$part"
  done
}

# Runs this script again with --engine, as process 1 of new namespaces: when that ends, so does all that it started.
# Sets `dir`, the engine's own folder, and `engine`, the process that holds the namespaces.
# Empties `images` if the engine has them from its start.
start_engine() {
  dir=$(mktemp -d -t "${0##*/}.XXXXXX")
  loaded=${images%/*}/${cache##*/}
  if [[ -e $loaded/complete ]]; then
    for part in "${image_store[@]}"; do
      mkdir -p "$dir/$part"
      clone "$loaded/$part" "$dir/$part"
    done
    images=
  fi
  export ENGINE_LOG=$dir/engine.log
  env -i HOME="$dir" PATH="$cache/conda/bin:$cache/usr/bin:$cache/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin" \
    setsid setpriv --pdeathsig KILL unshare --net --mount --pid --cgroup --uts --ipc --kill-child --mount-proc \
    bash "$0" --engine "$dir" "$cache" &>"$ENGINE_LOG" </dev/null &
  engine=$!
  trap stop_engine EXIT
  SECONDS=0
}

stop_engine() {
  set +e
  local cgroups
  cgroups=$(hierarchies | while read -r name _ path; do echo "/sys/fs/cgroup/$name$path/${dir##*/}"; done)
  # A paused container cannot die until it is thawed.
  find $cgroups -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \;
  kill -KILL $(cat "/proc/$engine/task/$engine/children")
  wait "$engine"
  find $cgroups -depth -type d -delete
  rm -rf "$dir"
} 2>/dev/null

# Repeats a command until it succeeds, for as long as the engine lives.
await() {
  until "$@" &>/dev/null; do
    if ! kill -0 "$engine" 2>/dev/null || ((SECONDS > 300)); then
      tail -n 30 "$ENGINE_LOG" >&2
      die "the engine did not start."
    fi
    sleep 0.1
  done
}

# The engine's first step. Its cgroups lie beneath the caller's, and it cannot change a setting of the machine.
confine_engine() {
  (($$ == 1)) || die "--engine is internal."
  cd "$dir"
  ip link set lo up
  umount -R /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  hierarchies | while read -r name controllers _; do
    if [[ $name == unified ]]; then type=(-t cgroup2); else type=(-t cgroup -o "$controllers"); fi
    mount --mkdir "${type[@]}" cgroup "/sys/fs/cgroup/$name"
  done
  mount --bind /proc/sys/net /proc/sys/net # These belong to the namespace, and stay writable.
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs tmpfs /run
  for path in /etc/resolv.conf /dev/kmsg; do [[ ! -e $path ]] || mount --bind /dev/null $path; done
}
