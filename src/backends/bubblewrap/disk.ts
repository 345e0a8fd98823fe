// A space's files on the host's disk: `<folder>/<name>/workspace` and `home`. The host looks into one only while
// no sandbox is using it, so a path that it has checked for links stays as it was checked.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { readdir } from "node:fs/promises";
import { SpaceError } from "../../protocol/errors.ts";
import { PART_FILE } from "../../protocol/file-messages.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import { makerOf, RECORDS } from "../disk-makers.ts";
import { ensure, make, plant } from "../enforce/plant.ts";
import type { Identity } from "../identity.ts";
import { DISK_PARTS } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import type { Seed } from "../policy/confinement.ts";
import { run, systemProgram } from "./programs.ts";

/** GNU's tools manage any depth, and follow no link. */
async function remove(path: string): Promise<void> {
  const rm = (): Promise<unknown> => run(systemProgram("rm"), ["-rf", "--one-file-system", "--", path]);
  await rm().catch(async () => {
    await run(systemProgram("chmod"), ["-Rf", "u+rwx", "--", path]).catch(() => {}); // Then `rm` says what is wrong.
    await rm();
  });
}

export async function removeDisks(folder: string, which: { only: string } | { except: string[] }): Promise<void> {
  const kept = new Set("except" in which ? which.except : []);
  const names = "only" in which ? [which.only] : fs.existsSync(folder) ? await readdir(folder) : [];
  // Another backend's record is all that leads to its volumes.
  for (const name of names)
    if (!kept.has(name) && (makerOf(folder, name) ?? "bubblewrap") === "bubblewrap") await remove(`${folder}/${name}`);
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
    this.name = name ?? randomBytes(12).toString("hex");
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
    return `${this.path}/${DISK_PARTS.get(target)}`;
  }

  /** `isOwn` says that no account has the user's id. Only such a user may pass through to the disk. */
  async open(user: Identity | undefined, isOwn: boolean, placed: string[]): Promise<void> {
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (user) fs.chmodSync(this.folder, 0o711);
    if (this.isNew) {
      fs.mkdirSync(this.path, { mode: 0o700 });
      for (const target of DISK_PARTS.keys()) make(this.pathOf(target), undefined, user);
      const kept = placed.filter((path) => [...DISK_PARTS.keys()].some((target) => isWithin(path, target)));
      fs.writeFileSync(this.#record, JSON.stringify({ placed: kept }), { mode: 0o600 });
    } else await this.#tidy(user);
    if (!user) return;
    fs.chownSync(this.path, 0, isOwn ? user.gid : 0);
    fs.chmodSync(this.path, isOwn ? 0o710 : 0o700);
  }

  plant(target: string, seed: Seed, user: Identity | undefined): void {
    plant(this.pathOf(target), target, seed, user);
  }

  async release(): Promise<void> {
    if (!this.isClaimed) await remove(this.path).catch(() => {}); // It is swept when the data folder is next opened.
  }

  get #record(): string {
    return `${this.path}/${RECORDS.bubblewrap}`;
  }

  async #tidy(user: Identity | undefined): Promise<void> {
    const workspace = this.pathOf(WORKSPACE);
    // Its mounts have a new owner, or it was restored from a copy. The workspace goes last, as it is the sign.
    if (user && fs.statSync(workspace).uid !== user.uid)
      await run(systemProgram("chown"), ["-hRP", `${user.uid}:${user.gid}`, "--", this.pathOf(HOME), workspace]);
    for (const target of DISK_PARTS.keys()) ensure(this.pathOf(target), undefined, user);
    for (const name of await readdir(workspace).catch(() => []))
      if (PART_FILE.test(name)) await remove(`${workspace}/${name}`).catch(() => {}); // It does no harm, then.
  }
}
