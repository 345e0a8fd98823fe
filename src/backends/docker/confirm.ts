// An engine may be on another machine, map users, or drop a mount's options without a word.
// So what the steward finds is compared with what was asked for, before any guest code runs.
import { type Stats, statSync } from "node:fs";
import { posix } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import type { Place } from "../container/messages.ts";
import { identityOf } from "../file-stats.ts";
import { type Layout, mountedGuards } from "./mounting.ts";

/** Gives what is wrong with a path, if anything. */
export type Expectation = [path: string, judge: (place: Place | undefined) => SpaceError | undefined | false];

export const SHARE_FOLDER =
  "Use an engine on this machine, and share the folder with it in its settings. Or pass the files in `files`.";

/** A virtual machine's view of a folder may round its times. */
const TIME_SLACK = process.platform === "linux" ? 1 : 1000;

const otherCase = (name: string): string => (name === name.toUpperCase() ? name.toLowerCase() : name.toUpperCase());

/** No program can set a ctime, and it survives the ways that engines share folders, as an inode's number does not. */
function sameAs(source: string, stats: Stats): Expectation[1] {
  const before = statSync(source, { throwIfNoEntry: false });
  return (place) => {
    const after = statSync(source, { throwIfNoEntry: false });
    const isSame =
      typeof place?.changedAt === "number" &&
      before &&
      after &&
      [before, after].every(({ dev, ino }) => dev === stats.dev && ino === stats.ino) &&
      place.changedAt >= before.ctimeMs - TIME_SLACK &&
      place.changedAt <= after.ctimeMs + TIME_SLACK;
    const problem = `Cannot mount ${source}: Docker finds something else at that path, or it was replaced meanwhile.`;
    return !isSame && new SpaceError("invalid_mount", problem, SHARE_FOLDER);
  };
}

/** To be made before the container starts. */
export function expectationsOf({ user, tmpfs, mounts, confinement }: Layout): Expectation[] {
  const expected: Expectation[] = [];
  const insist = (path: string, what: string, holds: (place: Place | undefined) => unknown, fix: string): void => {
    const problem = `This engine or runtime cannot make ${path} ${what}.`;
    expected.push([path, (place) => !holds(place) && new SpaceError("policy_unenforceable", problem, fix)]);
  };
  const guards = mountedGuards(confinement);
  const noExec = [
    ...tmpfs.keys(),
    ...[...mounts, ...guards.filter(({ access }) => access === "writable")].map(({ target }) => target),
  ];
  for (const path of confinement.noExec ? noExec : []) {
    const fix = "Use policy.commands.deny or another runtime, or pass the files in `files`.";
    const isSafe = (place: Place | undefined): unknown =>
      place?.mount?.includes("noexec") || (tmpfs.has(path) && place?.mount?.includes("ro"));
    insist(path, "noexec, as policy.commands.allow needs", isSafe, fix);
  }
  for (const { source, target, writable, stats } of mounts) {
    const mustWrite = writable && !guards.some((guard) => guard.target === target);
    const problem = `Cannot mount ${source}: the space runs as user ${user.uid}, whom the engine does not let ${mustWrite ? "write" : "read"} it.`;
    const fix =
      "Check its owner. An engine that maps users, as a rootless one does, needs a folder that is open to all, and SELinux one labelled container_file_t.";
    expected.push(
      [target, sameAs(source, stats)],
      [
        target,
        (place) =>
          !(mustWrite ? place?.isWritable : place?.isReadable) && new SpaceError("invalid_mount", problem, fix),
      ],
    );
    if (!writable) insist(target, "read-only", (place) => place?.mount?.includes("ro"), "Use another runtime.");
  }
  for (const { access, view, source, target, stats } of guards) {
    const isCovered = access === "hidden" || access === "refused";
    const isSame = stats && !isCovered && sameAs(source, stats);
    // One in a closed folder cannot be looked at, nor used.
    if (isSame) expected.push([target, (place) => !(place?.mount && place.changedAt === null) && isSame(place)]);
    if (access === "writable") continue;
    const [what, fix] = [access === "hidden" ? "hidden" : "read-only", "Use another runtime."];
    insist(target, what, (place) => place?.mount?.includes("ro") && !(access === "hidden" && place.isReadable), fix);
    // Where names have no case, as on macOS, another spelling may lead past the mount.
    const name = otherCase(posix.basename(target));
    const twin = stats && statSync(posix.join(posix.dirname(source), name), { throwIfNoEntry: false });
    if (view.kind !== "mount" || !twin || identityOf(twin) !== identityOf(stats)) continue;
    insist(
      posix.join(posix.dirname(target), name),
      `${what} under every spelling of its name`,
      (place) => !(isCovered ? place?.isReadable : place?.isWritable),
      "Keep the folder on a case-sensitive volume, mount a narrower one, or lift the rule.",
    );
  }
  return expected;
}
