import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import { parse } from "../protocol/parse.ts";
import { type Skill, type SkillInput, skillInput } from "../protocol/skills.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Library } from "./library.ts";

export class Skills {
  #path: string | undefined;
  #own: string | undefined;
  #library: Promise<Library> | undefined;

  /** `given` is the `skills` option. Without one, they are kept in a folder of their own until `close`. */
  static async open(given: string | undefined, _catalog: Catalog): Promise<Skills> {
    const skills = new Skills();
    skills.#path = given && resolve(given);
    return skills;
  }

  async save(skill: SkillInput): Promise<Skill> {
    return (await this.#open()).save(parse(skillInput, skill, "skill", "invalid_skill"));
  }

  async load(name: string): Promise<Skill> {
    const library = await this.#open();
    return library.describe(await library.shelf.require(parse(z.string(), name, "name")));
  }

  async list(): Promise<Skill[]> {
    const library = await this.#open();
    return (await library.shelf.list()).skills.map((skill) => library.describe(skill));
  }

  async search(query: string, { limit = 10 }: { limit?: number } = {}): Promise<Skill[]> {
    return (await this.#open()).search(parse(z.string(), query, "query"), limit);
  }

  async delete(name: string): Promise<void> {
    await (await this.#open()).shelf.delete(parse(z.string(), name, "name"));
  }

  /** A sentence for each folder that could not be read as a skill. */
  async problems(): Promise<string[]> {
    return (await (await this.#open()).shelf.list()).problems;
  }

  async close(): Promise<void> {
    if (this.#own) rmSync(this.#own, { recursive: true, force: true });
  }

  #open(): Promise<Library> {
    if (!this.#path) this.#path = this.#own = mkdtempSync(join(realpathSync(tmpdir()), "agent-spaces-skills-"));
    const path = this.#path;
    this.#library ??= import("./library.ts").then(({ Library }) => new Library(path));
    return this.#library;
  }
}
