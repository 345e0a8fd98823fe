// The folder that holds the skills. Other spaces and processes change it, so every answer is checked against the disk.
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { InOrder } from "../protocol/in-order.ts";
import { suggest } from "../protocol/nearest.ts";
import { Folder } from "./folder.ts";
import { folderName } from "./names.ts";
import { manifestIn, readSkill, type StoredSkill, versionPath } from "./read-skill.ts";
import { type NewSkill, writeSkill } from "./write-skill.ts";

export type Listing = { skills: StoredSkill[]; problems: string[] };

const MAX_SKILLS = 10_000;
const MAX_LISTED_BYTES = 128 * 1024 * 1024;
const REMEMBERED_SHELVES = 16;
/** Files are read without waiting, which is several times faster, so a long listing gives way this often. */
const TURN_TIME = 5;

const shelves = new Map<string, Shelf>();

function stampOf(folder: Folder, paths: (string | undefined)[]): string {
  const stats = paths.map((path) => (path === undefined ? undefined : folder.stat(path)));
  return stats.map((file) => `${file?.ino} ${file?.size} ${file?.ctimeMs}`).join();
}

const namesByRoot = new WeakMap<Folder, string[]>();

/** As they were at a job's first look: each job opens the folder anew. */
function namesIn(root: Folder): string[] {
  const names =
    namesByRoot.get(root) ??
    root.entries().flatMap((entry) => (entry.isFile() || entry.name.startsWith(".") ? [] : [entry.name]));
  namesByRoot.set(root, names);
  return names;
}

export class Shelf {
  readonly path: string;
  readonly #known = new Map<string, { stamp: string; skill: StoredSkill }>();
  #knownBytes = 0;
  #listed: StoredSkill[] = [];
  readonly #jobs = new InOrder();

  constructor(path: string) {
    this.path = path;
  }

  /** Spaces that share a folder share what was read from it. */
  static at(path: string): Shelf {
    const shelf = shelves.get(path) ?? new Shelf(path);
    shelves.delete(path);
    shelves.set(path, shelf);
    for (const oldest of [...shelves.keys()].slice(0, -REMEMBERED_SHELVES)) shelves.delete(oldest);
    return shelf;
  }

  /** Works in the folder, if it exists. One job at a time, so that a guest's thousand calls hold one descriptor. */
  use<Value>(job: (root: Folder) => Value | Promise<Value>, create = false): Promise<Value | undefined> {
    return this.#jobs.add(async () => {
      await nextTurn();
      let root: Folder | undefined;
      try {
        root = Folder.open(this.path, create);
        return root && (await job(root));
      } catch (error) {
        if (error instanceof SpaceError) throw error;
        const cause = messageOf(error).replace(/, \w+ '.*/, "");
        throw new SpaceError("file_failed", `The skills folder ${this.path} cannot be used: ${cause}.`);
      } finally {
        root?.close();
      }
    });
  }

  /** `skills` is the same array until one of them changes. */
  async list(): Promise<Listing> {
    return (await this.use((root) => this.#list(root))) ?? { skills: [], problems: [] };
  }

  /** Quick also if there is none of that name. Throws if it is broken. */
  find(name: string): Promise<StoredSkill | undefined> {
    return this.use(async (root) => this.#read(root, await this.#folderOf(root, name, true)));
  }

  async require(name: string, version?: number): Promise<StoredSkill> {
    const skill = await this.use(async (root) => this.#read(root, await this.#folderOf(root, name)));
    if (!skill) throw await this.#notFound(name);
    if (version === undefined || version === skill.version) return skill;
    const read = (folder: Folder): StoredSkill | undefined => readSkill(folder, versionPath(version, "manifest.md"));
    const earlier = await this.use((root) => root.in([skill.folder], read));
    if (earlier) return earlier;
    throw new SpaceError("skill_not_found", `"${name}" has no version ${version}. Its latest is ${skill.version}.`);
  }

  /** Gives the skill as it now is, and the bytes that were written. */
  async save(skill: NewSkill): Promise<{ saved: StoredSkill; bytes: number }> {
    const attempt = async (root: Folder): Promise<{ saved: StoredSkill; bytes: number } | undefined> => {
      const folder = (await this.#folderOf(root, skill.name, true)) ?? folderName(skill.name);
      if (!root.stat(folder)) this.requireRoom(root);
      const bytes = await root.in([folder], (inner) => writeSkill(inner, skill), true);
      const saved = bytes === undefined ? undefined : this.#read(root, folder);
      return saved && { saved, bytes: bytes ?? 0 };
    };
    const outcome = (await this.use(attempt, true)) ?? (await this.use(attempt, true));
    if (outcome) return outcome;
    throw new SpaceError("file_failed", `Others keep changing "${skill.name}", so it was not saved. Try again.`);
  }

  async delete(name: string): Promise<void> {
    const wasThere = await this.use(async (root) => {
      const [folder, trash] = [await this.#folderOf(root, name), `.${newId("deleted")}`];
      // Only a skill goes, in case the folder holds other things too.
      if (folder === undefined || (root.stat(folder)?.isDirectory() && !root.in([folder], manifestIn))) return false;
      const isMoved = root.move(folder, trash);
      root.remove(trash);
      return isMoved;
    });
    if (!wasThere) throw await this.#notFound(name);
  }

  requireRoom(root: Folder): void {
    if (namesIn(root).length < MAX_SKILLS) return;
    throw new SpaceError("invalid_skill", `The folder holds ${MAX_SKILLS} skills, which is the most. Delete some.`);
  }

  async #notFound(name: string): Promise<SpaceError> {
    const names = (await this.list()).skills.map((skill) => skill.name);
    const next = names.length > 0 ? suggest(name, names) : "None has been saved yet.";
    return new SpaceError("skill_not_found", `No skill is named ${JSON.stringify(name.slice(0, 80))}. ${next}`);
  }

  #spelledLike(root: Folder, name: string): string | undefined {
    const wanted = folderName(name.slice(0, 256));
    if (/^[a-z\d-]{1,64}$/.test(wanted) && root.stat(wanted)) return wanted;
    return namesIn(root).find((folder) => /[^a-z\d-]/.test(folder) && folderName(folder) === wanted);
  }

  /** Other agents allow a folder that is not named like its skill. `isQuick` trusts the names that were read before. */
  async #folderOf(root: Folder, name: string, isQuick = false): Promise<string | undefined> {
    const [wanted, spelled] = [folderName(name.slice(0, 256)), this.#spelledLike(root, name)];
    if (spelled !== undefined) return spelled;
    const mayBeIt = (skill: StoredSkill | undefined): boolean => !skill || folderName(skill.name) === wanted;
    if (isQuick && !namesIn(root).some((folder) => mayBeIt(this.#known.get(folder)?.skill))) return undefined;
    return (await this.#list(root)).skills.find(mayBeIt)?.folder;
  }

  #read(root: Folder, name: string | undefined): StoredSkill | undefined {
    if (name === undefined) return undefined;
    return root.in([name], (folder) => {
      const [file, known] = [manifestIn(folder), this.#known.get(name)];
      if (file === undefined) return undefined;
      const manifestStamp = stampOf(folder, [file]);
      const stampWith = ({ script, version }: StoredSkill): string =>
        manifestStamp +
        (version ? stampOf(folder, [script]) : stampOf(folder, [script, "scripts"]) + stampOf(root, [name]));
      if (known?.stamp.startsWith(manifestStamp) && known.stamp === stampWith(known.skill)) return known.skill;
      const skill = readSkill(folder, file);
      if (!skill) return undefined;
      this.#knownBytes += skill.size - (known?.skill.size ?? 0);
      if (this.#knownBytes > MAX_LISTED_BYTES) {
        this.#known.clear();
        this.#knownBytes = skill.size;
      }
      this.#known.set(name, { skill, stamp: stampWith(skill) });
      return skill;
    });
  }

  async #list(root: Folder): Promise<Listing> {
    const { skills, problems }: Listing = { skills: [], problems: [] };
    let [bytes, turnEnds] = [0, performance.now() + TURN_TIME];
    for (const [count, name] of namesIn(root).entries()) {
      if (count >= MAX_SKILLS || bytes > MAX_LISTED_BYTES) {
        problems.push(`${this.path} holds over ${MAX_SKILLS} skills or 128 MiB of them. The rest are not listed.`);
        break;
      }
      try {
        const skill = this.#read(root, name);
        if (skill) skills.push(skill);
        bytes += skill?.size ?? 0;
      } catch (error) {
        problems.push(error instanceof SpaceError ? error.message : `${name} cannot be read: ${messageOf(error)}`);
      }
      if (performance.now() < turnEnds) continue;
      await nextTurn();
      turnEnds = performance.now() + TURN_TIME;
    }
    const isSame = skills.length === this.#listed.length && skills.every((skill, at) => skill === this.#listed[at]);
    if (!isSame) this.#listed = skills;
    return { skills: this.#listed, problems };
  }
}
