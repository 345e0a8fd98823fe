// Turns bubblewrap's complaint into its cause and the narrowest fix.
import { existsSync, readFileSync } from "node:fs";
import { SpaceError } from "../../protocol/errors.ts";
import { isPreludeFailure } from "./prelude.ts";
import { INSTALL_BUBBLEWRAP } from "./programs.ts";

export type Machine = { read(path: string): string; inContainer: boolean };

const thisMachine = (): Machine => ({
  read: (path) => (existsSync(path) ? readFileSync(path, "utf8").trim() : ""),
  inContainer:
    existsSync("/.dockerenv") || existsSync("/run/.containerenv") || "KUBERNETES_SERVICE_HOST" in process.env,
});

const CONTAINER_FIX =
  "Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
  "--security-opt systempaths=unconfined` (Podman: `unmask=ALL` for the last). That loosens the container itself.";

const SERVICE_FIX =
  "If this is a systemd service, take ProtectKernelTunables, ProtectKernelLogs, ProcSubset and SystemCallFilter out of its unit.";

function fixFor(complaint: string, bubblewrap: string, { read, inContainer }: Machine): string {
  if (/Unknown option/i.test(complaint)) return `This bubblewrap is too old. ${INSTALL_BUBBLEWRAP}`;
  if (/uid map|RTM_NEWADDR/.test(complaint) && read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") === "1") {
    const profile = `abi <abi/4.0>, profile bwrap ${bubblewrap} flags=(unconfined) { userns, }`;
    return `AppArmor restricts user namespaces. Allow them for bubblewrap alone: \`echo '${profile}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap\`.`;
  }
  if (/Unexpected capabilities/.test(complaint))
    return "Bubblewrap refuses to inherit capabilities. Take AmbientCapabilities out of the service's unit, and any file capabilities off bwrap (`setcap -r`).";
  if (/NETLINK_ROUTE socket: Address family/.test(complaint))
    return "Bubblewrap needs netlink sockets. Add AF_NETLINK to the service's RestrictAddressFamilies.";
  if (/make \/ slave|mount proc|pivot_root|cannot open \/proc\/sys\//.test(complaint))
    return inContainer ? CONTAINER_FIX : `${SERVICE_FIX} Or, in a container: ${CONTAINER_FIX}`;
  // A complaint may hold a path, with any word in it.
  if (/new (?:\w+ )?namespace|unshare user ns/.test(complaint)) {
    if (/Microsoft/.test(read("/proc/version")))
      return "WSL1 has no namespaces. Move to WSL2: `wsl --set-version DISTRIBUTION 2`.";
    const settings = { "user.max_user_namespaces": 65536, "kernel.unprivileged_userns_clone": 1 };
    const off = Object.entries(settings).find(([name]) => read(`/proc/sys/${name.replace(".", "/")}`) === "0");
    if (off) return `Unprivileged user namespaces are turned off. Turn them on: \`sudo sysctl -w ${off.join("=")}\`.`;
    // A limit of 0 has the same code.
    if (/ENOSPC|No space left/.test(complaint))
      return "This user has as many namespaces as it may. Close some spaces, or raise the limits in /proc/sys/user/max_*_namespaces.";
    if (inContainer) return CONTAINER_FIX;
    return "Allow unprivileged user namespaces (the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone). They also fail in a chroot.";
  }
  return "Check that `bwrap --unshare-user --unshare-net --ro-bind / / true` works for an ordinary user.";
}

export function diagnose(complaint: string, bubblewrap: string, machine = thisMachine()): SpaceError {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: this text may reach a terminal.
  const said = complaint.replace(/[\x00-\x1f\x7f-\x9f]+/g, " ").trim() || "It ended without a message";
  if (/maximum number of arguments/.test(complaint)) {
    return new SpaceError(
      "policy_unenforceable",
      `The policy needs more mounts than bubblewrap takes, so nothing was run. ${said}.`,
      "Name fewer programs in policy.commands.deny, or folders in policy.files in place of their files.",
    );
  }
  if (isPreludeFailure(complaint)) {
    return new SpaceError(
      "policy_unenforceable",
      `The mounts for policy.commands or policy.files could not be made, so nothing was run. ${said}`,
      "Check that the guarded files fit limits.diskMb, and that `unshare --map-root-user --mount true` works for an ordinary user; under AppArmor, unshare needs a profile that grants `userns`.",
    );
  }
  return new SpaceError(
    "isolation_unavailable",
    `The sandbox could not start, so nothing was run. ${said.replace(/\.?$/, ".")}`,
    fixFor(said, bubblewrap, machine),
  );
}
