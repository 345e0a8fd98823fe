# Process 1 of a bubblewrap sandbox. Guest code cannot kill or stop it, so it can always start over.
# Usage: init.sh ULIMIT_OPTIONS FIRST_FD CGROUP_COUNT [MOUNT_TARGET...]

for ((fd = $2; fd < $2 + $3; fd++)); do echo 0 >&$fd || exit; done

# The host checked each mount's folder and passed it along open. Anything else there was swapped in since.
for target in "${@:4}"; do
  if [[ ! /proc/self/fd/$fd -ef $target ]]; then
    echo "The folder for $target was replaced while it was being mounted." >&2
    exit 1
  fi
  fd=$((fd + 1))
done

# A descriptor that the host process leaked would lead out of the sandbox.
for path in /proc/self/fd/*; do
  fd=${path##*/}
  if ((fd > 2)) && [[ ! $path -ef $0 ]]; then exec {fd}>&-; fi
done

# A hard limit that is lower already stands.
set -- $1
while (($#)); do
  ulimit "$1" "$2" 2>/dev/null || (($(ulimit -H "$1") < $2)) || exit
  shift 2
done

# Each line from the host starts a supervisor. When that ends, or on USR1, so does everything else.
trap : USR1
while read -r wanted; do
  source /opt/space/supervise.sh "$wanted" </dev/null >/dev/null &
  wait $!
  # Until none is left, not even unreaped. Bash misses a CHLD that comes together with USR1.
  while kill -KILL -1; do kill -CHLD $$; done 2>/dev/null
  echo stopped
done
