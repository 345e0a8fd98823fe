# Becomes a supervisor.
# Usage: supervise.sh [typescript]

# Boots a TypeScript kernel beside the supervisor, which becomes its parent and holds its pipes on 3, 4 and 5.
# A here-string is the one way to get a pipe without a fork; before bash 5.1 it is a file, and the kernel starts later.
start_early_kernel() {
  exec 6<<<'' 4<<<'' 5<<<''
  [[ -p /dev/fd/6 ]] && read -ru 6 && read -ru 4 && read -ru 5 || return
  # Before the fork: the supervisor would take a pipe that has no writer yet for one that has ended.
  exec 3>/dev/fd/6 7>/dev/fd/4 8>/dev/fd/5
  # Bun reads this as it starts. It is what src/spaces/guest/environment.ts gives every other kernel.
  NODE_PATH=/tmp/home/.npm-packages/node_modules \
    /opt/space/bin/bun --no-install /opt/space/kernel.cjs <&6 >&7 2>&8 3>&- 4<&- 5<&- 6<&- 7>&- 8>&- &
  early=$!
}

[[ $1 == typescript ]] && start_early_kernel
# Bun aborts if it cannot start a thread, as in a fork storm, so the supervisor does without them.
export BUN_JSC_useConcurrentJIT=0 BUN_JSC_useDFGJIT=0 BUN_JSC_useConcurrentGC=0 BUN_JSC_numberOfGCMarkers=1
exec /opt/space/bin/bun /opt/space/supervisor.cjs $early 6<&- 7>&- 8>&-
