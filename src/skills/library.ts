// The skills of a folder, as one space with its tools sees them.
import { setTimeout as sleep } from "node:timers/promises";
import { SpaceError } from "../protocol/errors.ts";
import { languageOfFence, withoutFence } from "../protocol/fence.ts";
import { InOrder } from "../protocol/in-order.ts";
import { LANGUAGES } from "../protocol/options.ts";
import { SKILLS_ROOT } from "../protocol/skill-layout.ts";
import type { Skill, SkillBundle, SkillInput } from "../protocol/skills.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { SearchIndex } from "../tools/search/search-index.ts";
import { recordOf } from "./code/record.ts";
import { filesOf, readFiles } from "./files.ts";
import type { Folder } from "./folder.ts";
import { type FindSkill, healthOf } from "./health.ts";
import { checkName, folderName } from "./names.ts";
import { digestOf, Origins } from "./origins.ts";
import type { StoredSkill } from "./read-skill.ts";
import { Shelf } from "./shelf.ts";
import { usageOf } from "./usage.ts";

/** The folder is on the host's disk, where the space's own limit does not reach. */
const MAX_GUEST_BYTES = 64 * 1024 * 1024;
const MIN_SAVE_BYTES = 32 * 1024;
const SMALL_CODE = 16 * 1024;

const indexes = new WeakMap<StoredSkill[], SearchIndex>();

export class Library {
  readonly shelf: Shelf;
  readonly origins: Origins;
  readonly #catalog: () => Catalog;
  #guestBytes = 0;
  readonly #saves = new InOrder();

  constructor(path: string, catalog: () => Catalog) {
    this.shelf = Shelf.at(path);
    this.origins = new Origins(catalog);
    this.#catalog = catalog;
  }

  /** Saves apply in the order in which they were made. */
  save(input: SkillInput, isGuests = false): Promise<Skill> {
    return this.#saves.add(() => this.#save(input, isGuests));
  }

  async load(name: string, version?: number): Promise<Skill> {
    const skill = await this.shelf.require(name, version);
    const files = await this.#inFolderOf(skill, (folder) => filesOf(folder, skill));
    return { ...(await this.#handOut([skill]))[0], files: files.map(({ path }) => path) } as Skill;
  }

  async list(): Promise<Skill[]> {
    const { skills } = await this.shelf.list();
    return this.#handOut(skills, skills);
  }

  async search(query: string, limit: number): Promise<Skill[]> {
    const { SearchIndex } = await import("../tools/search/search-index.ts");
    const { skills } = await this.shelf.list();
    const describe = ({ description, tags, exports }: StoredSkill): string =>
      [description.slice(0, 2048), ...tags, ...exports].join(" ").slice(0, 4096);
    const index =
      indexes.get(skills) ??
      new SearchIndex(skills.map((skill) => ({ identifier: skill.name, description: describe(skill), input: {} })));
    indexes.set(skills, index);
    const found = (await index.search(query, limit)).map((at) => skills[at] as StoredSkill);
    return this.#handOut(found, skills);
  }

  /** Without `withFiles`, only enough to tell whether the guest has them already. */
  async bundle(name: string, withFiles: boolean): Promise<SkillBundle> {
    const skill = await this.shelf.require(name);
    const { script = null, language, code } = skill;
    const origin = this.origins.of(skill);
    const bundle = await this.#inFolderOf(skill, (folder): SkillBundle => {
      const files = filesOf(folder, skill);
      const digest = digestOf(JSON.stringify([origin, script, code, files.map(({ stamp }) => stamp)]));
      const path = `${SKILLS_ROOT}/${skill.folder.replace(/[^\w-]/g, "_").slice(0, 64)}-${digest}`;
      return { name: skill.name, path, main: script, origin, files: withFiles ? readFiles(folder, files) : [] };
    });
    const main = language === "typescript" && bundle.files.find(({ path }) => path === script);
    if (main) {
      const { asSkillModule } = await import("../rewrite/skill-module.ts");
      main.content = Buffer.from(asSkillModule(code, origin, this.#catalog().has));
    }
    return bundle;
  }

  /** Hands the folder to `remove`, once no save can make it again. */
  async close(remove: (path: string) => void): Promise<void> {
    await this.#saves.settled;
    remove(this.shelf.path);
  }

  async #save(input: SkillInput, isGuests: boolean): Promise<Skill> {
    if (isGuests && this.#guestBytes > MAX_GUEST_BYTES)
      throw new SpaceError("invalid_skill", "This space's code has saved 64 MiB of skills, which is the most.");
    const [name, code] = [checkName(input.name), withoutFence(input.code)];
    const earlier = await this.shelf.find(name).catch(() => undefined); // A save mends a broken one.
    const language = input.language ? LANGUAGES[input.language] : (languageOfFence(input.code) ?? "typescript");
    await this.#catalog().load();
    const started = performance.now();
    const record = await recordOf(code, language, this.#catalog()).finally(() => {
      // A rest after large code, so that a guest cannot keep the host's thread parsing.
      if (isGuests && code.length > SMALL_CODE) return sleep(4 * (performance.now() - started));
      return undefined;
    });
    // The same code still speaks to the older tools, and must go on being migrated.
    const kept = earlier?.code === code ? this.origins.migratedOf(earlier) : [];
    record.contracts = record.contracts.map((now) => kept.find((old) => old.name === now.name) ?? now);
    const { saved, bytes } = await this.shelf.save({
      name,
      code,
      language,
      record,
      description: input.description?.trim() || earlier?.description || folderName(name).replaceAll("-", " "),
      tags: input.tags ?? earlier?.tags ?? [],
      usage: usageOf({ name, language, exports: record.exports }),
    });
    if (isGuests) this.#guestBytes += Math.max(bytes, MIN_SAVE_BYTES);
    return (await this.#handOut([saved]))[0] as Skill;
  }

  async #inFolderOf<Value>({ name, folder }: StoredSkill, use: (folder: Folder) => Value): Promise<Value> {
    const value = await this.shelf.use((root) => root.in([folder], use));
    if (value === undefined) throw new SpaceError("skill_not_found", `The skill "${name}" has just been deleted.`);
    return value;
  }

  /** With `all` at hand, the skills that they use need not be read again. */
  async #handOut(skills: StoredSkill[], all?: StoredSkill[]): Promise<Skill[]> {
    await this.#catalog().load();
    let byName: Map<string, StoredSkill> | undefined;
    const find: FindSkill = async (name) => {
      const found = all ? undefined : await this.shelf.find(name).catch(() => undefined);
      if (found) return found;
      all ??= (await this.shelf.list()).skills;
      byName ??= new Map(all.flatMap((skill) => [skill.name, skill.folder].map((key) => [folderName(key), skill])));
      return byName.get(folderName(name));
    };
    const described: Skill[] = [];
    for (const skill of skills) {
      const { name, code, language, description, tags, version, signatures, instructions } = skill;
      this.origins.noteText(skill);
      const health = await healthOf(skill, this.#catalog(), find);
      const guide = { version, usage: usageOf(skill), signatures: [...signatures], instructions };
      described.push({ name, code, language, description, tags: [...tags], ...health, ...guide });
    }
    return described;
  }
}
