import { LANGUAGES } from "../protocol/options.ts";
import type { Skill, SkillInput } from "../protocol/skills.ts";
import { checkName } from "./names.ts";
import type { StoredSkill } from "./read-skill.ts";
import { Shelf } from "./shelf.ts";
import { usageOf } from "./usage.ts";

export class Library {
  readonly shelf: Shelf;

  constructor(path: string) {
    this.shelf = Shelf.at(path);
  }

  async save({ name, code, language: given = "typescript", description, tags = [] }: SkillInput): Promise<Skill> {
    const [language, record] = [LANGUAGES[given], { signatures: [], exports: [], uses: [], contracts: [] }];
    const usage = usageOf({ name: checkName(name), language, exports: [] });
    const skill = { name, code, language, description: description || name, tags, usage, record };
    return this.describe((await this.shelf.save(skill)).saved);
  }

  async search(query: string, limit: number): Promise<Skill[]> {
    const { SearchIndex } = await import("../tools/search/search-index.ts");
    const { skills } = await this.shelf.list();
    const index = new SearchIndex(
      skills.map(({ name, description, tags }) => ({
        identifier: name,
        description: `${description} ${tags}`,
        input: {},
      })),
    );
    return (await index.search(query, limit)).map((at) => this.describe(skills[at] as StoredSkill));
  }

  describe(skill: StoredSkill): Skill {
    const { name, code, language, description, tags, version, signatures, instructions } = skill;
    const health = { tools: [], status: "ok" as const, problems: [] };
    return {
      name,
      code,
      language,
      description,
      tags,
      ...health,
      version,
      usage: usageOf(skill),
      signatures,
      instructions,
    };
  }
}
