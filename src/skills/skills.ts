// `space.skills`. Every space has one, so it makes no folder and loads nothing until it is used.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import { SpaceError } from "../protocol/errors.ts";
import { parse } from "../protocol/parse.ts";
import { type Skill, type SkillInput, skillInput } from "../protocol/skills.ts";
import type { Catalog } from "../tools/catalog.ts";
import { FOR_GUEST, type GuestSkills } from "../tools/skill-tools.ts";
import type { Library } from "./library.ts";

const loadOptions = z.strictObject({ version: z.int().min(0).optional() });
const searchOptions = z.strictObject({ limit: z.int().min(1).default(10) });

/** The folders of the spaces that were given none, which a process may leave without closing. */
const ownFolders = new Set<string>();

function removeOwn(path: string): void {
  rmSync(path, { recursive: true, force: true });
  ownFolders.delete(path);
  if (ownFolders.size === 0) process.off("exit", removeAllOwn);
}

const removeAllOwn = (): void => ownFolders.forEach(removeOwn);

function makeOwn(): string {
  const path = mkdtempSync(join(realpathSync(tmpdir()), "agent-spaces-skills-"));
  if (ownFolders.size === 0) process.on("exit", removeAllOwn);
  ownFolders.add(path);
  return path;
}

export class Skills {
  onSave: (skill: Skill) => void = () => {};
  readonly #given: string | undefined;
  #catalog: Catalog;
  #library: Library | undefined;
  #isClosed = false;

  private constructor(given: string | undefined, catalog: Catalog) {
    this.#given = given;
    this.#catalog = catalog;
  }

  /** `given` is the `skills` option. Without one, they are kept in a folder of their own until `close`. */
  static async open(given: string | undefined, catalog: Catalog): Promise<Skills> {
    return new Skills(given && resolve(given), catalog);
  }

  /** Replaces a skill of that name, whose description and tags stay unless they are given. */
  async save(skill: SkillInput): Promise<Skill> {
    const input = parse(skillInput, skill, "skill", "invalid_skill");
    return this.#save(input, false);
  }

  async load(name: string, options: z.input<typeof loadOptions> = {}): Promise<Skill> {
    const { version } = parse(loadOptions, options, "options");
    return (await this.#open()).load(parse(z.string(), name, "name"), version);
  }

  async list(): Promise<Skill[]> {
    return this.#isEmpty ? [] : (await this.#open()).list();
  }

  /** The best matches first. */
  async search(query: string, options: z.input<typeof searchOptions> = {}): Promise<Skill[]> {
    const [text, { limit }] = [parse(z.string(), query, "query"), parse(searchOptions, options, "search options")];
    return this.#isEmpty ? [] : (await this.#open()).search(text, limit);
  }

  /** Removes its folder, with its earlier versions. */
  async delete(name: string): Promise<void> {
    await (await this.#open()).shelf.delete(parse(z.string(), name, "name"));
  }

  /** A sentence for each folder that could not be read as a skill. */
  async problems(): Promise<string[]> {
    return this.#isEmpty ? [] : (await (await this.#open()).shelf.list()).problems;
  }

  /** For a space that has been given its tools again. */
  useTools(catalog: Catalog): void {
    this.#catalog = catalog;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    if (!this.#given && this.#library) await this.#library.close(removeOwn);
  }

  get [FOR_GUEST](): GuestSkills {
    return {
      save: (skill) => this.#save(skill, true),
      bundle: async (name, withFiles) => (await this.#open()).bundle(name, withFiles),
      mark: (code) => this.#library?.origins.mark(code) ?? code,
      authorshipOf: (entry, origin) => this.#library?.origins.authorshipOf(entry, origin),
    };
  }

  get #isEmpty(): boolean {
    return !this.#given && !this.#library && !this.#isClosed;
  }

  async #save(input: SkillInput, isGuest: boolean): Promise<Skill> {
    const saved = await (await this.#open()).save(input, isGuest);
    this.onSave(saved);
    return saved;
  }

  async #open(): Promise<Library> {
    const { Library } = await import("./library.ts");
    if (this.#isClosed) throw new SpaceError("space_closed", "This space is closed. Use the skills of an open one.");
    this.#library ??= new Library(this.#given ?? makeOwn(), () => this.#catalog);
    return this.#library;
  }
}
