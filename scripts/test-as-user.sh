#!/usr/bin/env bash
# After a run as root, runs the tests of limits and isolation again as an ordinary user, who has no cgroup.
set -euo pipefail
[[ $EUID == 0 ]] || exit 0
cd "$(dirname "$0")/.."

# The project and Node may be in a folder that only root can enter, so both are bound to an open one.
stage=$(mktemp -d)
trap 'rm -f "$stage/node"; rmdir "$stage/project" "$stage"' EXIT
chmod 755 "$stage"
mkdir "$stage/project"
touch "$stage/node"

unshare --mount bash -ec '
  mount --bind . "$0/project"
  mount --bind "$(command -v node)" "$0/node"
  cd "$0/project"
  exec setpriv --reuid 54321 --regid 54321 --clear-groups env -i PATH="$0:/usr/bin:/bin" HOME=/tmp NO_COLOR=1 \
    node node_modules/vitest/vitest.mjs run --configLoader native --no-cache "$@"
' "$stage" disks faults isolation mounts lifetime policy-commands policy-files
