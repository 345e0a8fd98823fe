// A space's files on the host's disk: `<folder>/<name>/workspace` and `home`. The host looks into one only while
// no sandbox is using it, so a path that it has checked for links stays as it was checked.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import { PART_FILE } from "../../protocol/file-messages.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import { foldersAbove, isWithin } from "../paths.ts";
import type { Seed } from "../policy/confinement.ts";
import { statsOf } from "../policy/space-tree.ts";
import type { Identity } from "./identity.ts";
import { run, systemProgram } from "./programs.ts";

/** Each folder of a disk, by where a space sees it. */
const PARTS = new Map([
  [WORKSPACE, "workspace"],
  [HOME, "home"],
]);

const randomName = (bytes: number): string => randomBytes(bytes).toString("hex");

/** The places that are on a space's disk, unless a mount stands there. */
export const diskTargets = (mounts: { target: string }[]): string[] =>
  [...PARTS.keys()].filter((place) => !mounts.some(({ target }) => target === place));

/** `shown` are the host's folders that a space sees. The folder above the disks has the database and its key. */
export function refuseShowing(folder: string, shown: string[], mounted: string[]): void {
  const data = fs.realpathSync(dirname(folder));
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

/** GNU's tools manage any depth, and follow no link. */
async function remove(path: string): Promise<void> {
  const rm = (): Promise<unknown> => run(systemProgram("rm"), ["-rf", "--one-file-system", "--", path]);
  await rm().catch(async () => {
    await run(systemProgram("chmod"), ["-Rf", "u+rwx", "--", path]).catch(() => {}); // Then `rm` says what is wrong.
    await rm();
  });
}

export async function removeDisks(folder: string, which: { only: string } | { except: string[] }): Promise<void> {
  if ("only" in which) return remove(`${folder}/${which.only}`);
  const kept = new Set(which.except);
  for (const name of fs.existsSync(folder) ? await readdir(folder) : [])
    if (!kept.has(name)) await remove(`${folder}/${name}`);
}

export class Disk {
  readonly folder: string;
  readonly name: string;
  readonly path: string;
  readonly isNew: boolean;
  /** Whether it outlives its sandbox. */
  isClaimed: boolean;

  constructor({ folder, name }: { folder: string; name?: string }) {
    this.folder = folder;
    this.name = name ?? randomName(12);
    this.path = `${folder}/${this.name}`;
    this.isNew = name === undefined;
    this.isClaimed = !this.isNew;
    if (this.isNew || fs.existsSync(this.#record)) return;
    const problem = `The space's files are gone: ${this.path} is missing or incomplete.`;
    throw new SpaceError("data_unavailable", problem, "Restore it from a backup, or close the space.");
  }

  /** The paths of the initial files that are guarded, which a pattern must find again when the space wakes. */
  get placed(): string[] {
    return this.isNew ? [] : JSON.parse(fs.readFileSync(this.#record, "utf8")).placed;
  }

  /** Whom a root host made it for, unless that was the owner of its mounts. */
  get ownUser(): Identity | undefined {
    const { gid } = this.isNew ? { gid: 0 } : fs.statSync(this.path);
    return gid === 0 ? undefined : { uid: gid, gid };
  }

  pathOf(target: string): string {
    return `${this.path}/${PARTS.get(target)}`;
  }

  /** `isOwn` says that no account has the user's id. Only such a user may pass through to the disk. */
  async open(user: Identity | undefined, isOwn: boolean, placed: string[]): Promise<void> {
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (user) fs.chmodSync(this.folder, 0o711);
    if (this.isNew) {
      fs.mkdirSync(this.path, { mode: 0o700 });
      for (const target of PARTS.keys()) make(this.pathOf(target), undefined, user);
      const kept = placed.filter((path) => [...PARTS.keys()].some((target) => isWithin(path, target)));
      fs.writeFileSync(this.#record, JSON.stringify({ placed: kept }), { mode: 0o600 });
    } else await this.#tidy(user);
    if (!user) return;
    fs.chownSync(this.path, 0, isOwn ? user.gid : 0);
    fs.chmodSync(this.path, isOwn ? 0o710 : 0o700);
  }

  /** Makes what is missing of the things to mount on, and leaves the rest untouched. */
  plant(target: string, seed: Seed, user: Identity | undefined): void {
    for (const [path, content] of seed) {
      const way = [path, ...foldersAbove(path)].filter((step) => isWithin(step, target)).reverse();
      for (const step of way) {
        const onHost = this.pathOf(target) + step.slice(target.length);
        ensure(onHost, step === path ? content : undefined, user);
      }
    }
  }

  async release(): Promise<void> {
    if (!this.isClaimed) await remove(this.path).catch(() => {}); // It is swept when the data folder is next opened.
  }

  get #record(): string {
    return `${this.path}/disk.json`;
  }

  async #tidy(user: Identity | undefined): Promise<void> {
    const workspace = this.pathOf(WORKSPACE);
    // Its mounts have a new owner, or it was restored from a copy. The workspace goes last, as it is the sign.
    if (user && fs.statSync(workspace).uid !== user.uid)
      await run(systemProgram("chown"), ["-hRP", `${user.uid}:${user.gid}`, "--", this.pathOf(HOME), workspace]);
    for (const target of PARTS.keys()) ensure(this.pathOf(target), undefined, user);
    for (const name of await readdir(workspace).catch(() => []))
      if (PART_FILE.test(name)) await remove(`${workspace}/${name}`).catch(() => {}); // It does no harm, then.
  }
}

/** A folder, if there is no `content`. */
function make(path: string, content: string | Uint8Array | undefined, user: Identity | undefined): void {
  if (content === undefined) fs.mkdirSync(path);
  else fs.writeFileSync(path, content, { flag: "wx" });
  fs.chmodSync(path, content === undefined ? 0o755 : 0o644);
  if (user) fs.chownSync(path, user.uid, user.gid);
}

/** Bubblewrap would follow a link that the space has left at a mount point, so what is in the way is moved aside. */
function ensure(path: string, content: string | Uint8Array | undefined, user: Identity | undefined): void {
  const stats = statsOf(path);
  if (stats?.isFile() && content !== undefined) return;
  if (stats?.isDirectory() && content === undefined) {
    if (!(stats.mode & 0o100)) fs.chmodSync(path, stats.mode | 0o700);
    return;
  }
  const { mode } = fs.lstatSync(dirname(path));
  if (!(mode & 0o200)) fs.chmodSync(dirname(path), mode | 0o200);
  if (stats) fs.renameSync(path, `${path}.${randomName(3)}`);
  make(path, content, user);
}
