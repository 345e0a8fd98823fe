// Checks the host folders that a space is to see, and decides whose they will be inside it.
import { constants, lstatSync, realpathSync, type Stats, statSync } from "node:fs";
import { access } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { SpaceError } from "../protocol/errors.ts";
import { GUEST_ROOT, WORKSPACE } from "../protocol/layout.ts";
import type { Limits, Mount } from "../protocol/options.ts";
import type { SandboxSpec } from "./backend.ts";
import { type Identity, isRoot, permits, unusedId } from "./identity.ts";
import { type Listing, listTree } from "./listing.ts";
import { inWorkspace, isWithin, SYSTEM_FOLDERS } from "./paths.ts";
import { runOnHostIn } from "./run-on-host.ts";

export type CheckedMount = Required<Mount> & { stats: Stats; runOnHost: string[] };

/** What a backend has on the host: programs that it runs there, a folder that leads to other spaces, and what all spaces see. */
type HostParts = { programs: string[]; ownFolder?: string; shown?: () => string[] };

const SYSTEM = [...SYSTEM_FOLDERS, "/etc", "/proc", "/dev", GUEST_ROOT];

function refusal({ source }: Mount, problem: string): SpaceError {
  return new SpaceError("invalid_mount", `Cannot mount ${source}: ${problem}`);
}

/** A space never acts as root, so only root's links are sure not to have been planted by one. */
function untrustedLink(path: string): string | undefined {
  if (path === dirname(path)) return undefined;
  const stats = lstatSync(path);
  return stats.isSymbolicLink() && stats.uid !== 0 ? path : untrustedLink(dirname(path));
}

function checkOne(mount: Mount, { programs, ownFolder }: HostParts): CheckedMount {
  const given = resolve(mount.source);
  const target = inWorkspace(mount.target);
  let stats: Stats;
  try {
    stats = statSync(given);
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code !== "EACCES";
    throw refusal(
      mount,
      missing ? `${given} does not exist. Check the path.` : "this user may not open it. Check its permissions.",
    );
  }
  if (!stats.isDirectory()) throw refusal(mount, "it is not a folder. Mount its folder, or pass the file in `files`.");
  const source = realpathSync(given);
  const link = untrustedLink(given);
  if (link)
    throw refusal(
      mount,
      `${link} is a symbolic link, which a space could have made. If you mean ${source}, give that path.`,
    );
  if (target === "/tmp" || SYSTEM.some((folder) => isWithin(target, folder) || isWithin(folder, target))) {
    throw refusal(
      mount,
      `the space needs ${target} for itself. Choose a target such as ${WORKSPACE}/data or /mnt/data.`,
    );
  }
  if (ownFolder && (isWithin(ownFolder, source) || isWithin(source, ownFolder))) {
    throw refusal(mount, `it would show ${ownFolder}, which leads to other spaces. Mount a narrower folder.`);
  }
  const writable = mount.writable ?? false;
  return { source, target, stats, writable, runOnHost: writable ? runOnHostIn(source, programs) : [] };
}

function checkNesting(inner: CheckedMount, outer: CheckedMount): void {
  if (inner.target === outer.target)
    throw refusal(inner, `another mount has the target ${inner.target}. Give each its own.`);
  if (!isWithin(inner.target, outer.target)) return;
  if (outer.writable)
    throw refusal(inner, `its target is inside the writable mount ${outer.target}. Choose a target beside it.`);
  const point = `${outer.source}${inner.target.slice(outer.target.length)}`;
  if (!lstatSync(point, { throwIfNoEntry: false })?.isDirectory() || realpathSync(point) !== point) {
    throw refusal(
      inner,
      `its target is inside the mount ${outer.target}, where ${point} is not a plain folder. Make that folder first.`,
    );
  }
}

/** On a root host a space runs as the owner of its mounts, so that it uses them as they would. */
function chooseOwner(mounts: CheckedMount[]): Identity | undefined {
  const rootOwned = mounts.find(({ writable, stats }) => writable && stats.uid === 0);
  if (rootOwned) {
    const fix = `Give it to an ordinary user (\`chown -R 1000:1000 ${rootOwned.source}\`), or mount it read-only.`;
    throw refusal(rootOwned, `it belongs to root, and a space never acts as root, so it cannot be writable. ${fix}`);
  }
  const leader = mounts.find(({ writable }) => writable) ?? mounts.find(({ stats }) => stats.uid !== 0);
  return leader && { uid: leader.stats.uid, gid: leader.stats.gid || unusedId() };
}

async function checkAccess(mount: CheckedMount, owner: Identity | undefined): Promise<Listing> {
  const wanted = constants.R_OK | constants.X_OK | (mount.writable ? constants.W_OK : 0);
  const isOpen = isRoot()
    ? permits(mount.stats, wanted, owner)
    : await access(mount.source, wanted).then(
        () => true,
        () => false,
      );
  if (!isOpen) {
    const user = isRoot() ? (owner ? `user ${owner.uid}` : "an unprivileged user, never as root") : "this user";
    const fix = mount.writable
      ? "Give all writable mounts to that user with chown."
      : `Open it with \`chmod -R o+rX ${mount.source}\`, or chown it.`;
    throw refusal(mount, `the space runs as ${user}, who may not ${mount.writable ? "write" : "read"} it. ${fix}`);
  }
  const listing = await listTree(mount.source);
  if (listing.channel) throw refusal(mount, `${listing.channel}. Remove it, or mount a narrower folder.`);
  return listing;
}

/** The mounts, outermost first, what each holds, and the user that the sandbox must be, if it matters. */
export async function checkMounts(
  { mounts: given, limits, disk }: SandboxSpec,
  host: HostParts,
): Promise<{ mounts: CheckedMount[]; listings: Listing[]; owner: Identity | undefined }> {
  const mounts = given.map((mount) => checkOne(mount, host)).sort((a, b) => a.target.length - b.target.length);
  mounts.forEach((inner, index) => {
    for (const outer of mounts.slice(0, index)) checkNesting(inner, outer);
  });
  const owner = isRoot() ? chooseOwner(mounts) : undefined;
  const listings = await Promise.all(mounts.map((mount) => checkAccess(mount, owner)));
  refuseUnlimitedWorkspace(limits, mounts);
  const sources = mounts.map(({ source }) => source);
  if (disk) refuseShowing(disk.folder, host.shown?.() ?? [], sources);
  return { mounts, listings, owner };
}

function refuseUnlimitedWorkspace({ diskMb }: Limits, mounts: CheckedMount[]): void {
  if (diskMb === undefined || !mounts.some(({ target, writable }) => writable && target === WORKSPACE)) return;
  const problem = `limits.diskMb cannot be enforced on a host folder, and ${WORKSPACE} is one.`;
  throw new SpaceError(
    "limit_unenforceable",
    `${problem} Leave the limit out, or mount the folder below ${WORKSPACE}.`,
  );
}

/** `shown` are the host's folders that a space sees. The folder above the disks has the database and its key. */
export function refuseShowing(folder: string, shown: string[], mounted: string[]): void {
  const data = realpathSync(dirname(folder));
  const mount = mounted.find((source) => isWithin(data, source) || isWithin(source, data));
  if (mount) {
    const problem = `Cannot mount ${mount}: it would show the data folder ${data}, which holds other spaces and their keys.`;
    throw new SpaceError("invalid_mount", problem, "Mount another folder, or keep `data` outside this one.");
  }
  const system = shown.find((source) => isWithin(data, source));
  if (system) {
    const problem = `The data folder ${data} lies in ${system}, which every space can read.`;
    throw new SpaceError("data_unavailable", problem, "Move it, for instance to /var/lib/agent-spaces.");
  }
}
