# Process 1 of a bubblewrap sandbox. Guest code cannot kill or stop it, so it can always start over.
# Usage: init.sh ULIMIT_OPTIONS FIRST_PIN_FD [MOUNT_TARGET...]

# The host checked each mount's folder and passed it along open. Anything else there was swapped in since.
pin=$2
for target in "${@:3}"; do
  if [[ ! /proc/self/fd/$pin -ef $target ]]; then
    echo "The folder for $target was replaced while it was being mounted." >&2
    exit 1
  fi
  pin=$((pin + 1))
done

# A descriptor that the host process leaked would lead out of the sandbox. Bash reads this file on 255.
for path in /proc/self/fd/*; do
  fd=${path##*/}
  if ((fd > 2)) && [[ ! $path -ef $0 ]]; then exec {fd}>&-; fi
done

ulimit $1 || exit

# Each line from the host starts a supervisor. When that ends, or on USR1, so does everything else.
trap : USR1
while read -r; do
  /opt/space/bin/bun /opt/space/supervisor.cjs </dev/null >/dev/null &
  wait $!
  while kill -KILL -1; do :; done 2>/dev/null
  echo stopped
done
