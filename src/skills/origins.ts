// Knows which of a space's calls come from a skill that is older than the tool that it calls.
import { createHash } from "node:crypto";
import { SpaceError } from "../protocol/errors.ts";
import { RUNTIME } from "../protocol/layout.ts";
import { SKILL_VARIABLE } from "../protocol/skill-layout.ts";
import type { SkillLanguage } from "../protocol/skills.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Contract } from "../tools/contract.ts";
import type { Entry } from "../tools/entry.ts";
import { type Authorship, isMigrated } from "../tools/migration.ts";
import type { StoredSkill } from "./read-skill.ts";

const MOST_ORIGINS = 10_000;

export const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** Makes every call of a program name its origin. */
const MARK: Record<SkillLanguage, (code: string, origin: string) => string> = {
  typescript: (code, origin) => `${RUNTIME}.speakFor("${origin}"); ${code.replace(/^#!/, "//")}`,
  bash: (code, origin) => `export ${SKILL_VARIABLE}=${origin}; ${code}`,
  python: (code, origin) => {
    const future = [...code.matchAll(/^from __future__ import .*\n/gm)].at(-1);
    const at = future ? future.index + future[0].length : 0;
    return `${code.slice(0, at)}__import__("agent_spaces.calls").calls.Current.skill = "${origin}"\n${code.slice(at)}`;
  },
};

export class Origins {
  readonly #catalog: () => Catalog;
  /** The contracts that need migration. Skills that were written against the same ones share an origin. */
  readonly #contracts = new Map<string, Contract[]>();
  /** The origins of the skills whose code was handed out as text, by the digest of that code. */
  readonly #texts = new Map<string, { origin: string; language: SkillLanguage }>();

  constructor(catalog: () => Catalog) {
    this.#catalog = catalog;
  }

  migratedOf({ contracts }: Pick<StoredSkill, "contracts">): Contract[] {
    return contracts.filter((contract) => {
      const entry = this.#catalog().peek(contract.name);
      return entry && isMigrated(contract, entry);
    });
  }

  /** What the skill's calls must name, if any of them needs migration. */
  of(skill: StoredSkill): string | null {
    const contracts = this.migratedOf(skill);
    if (contracts.length === 0) return null;
    const origin = digestOf(JSON.stringify(contracts));
    if (this.#contracts.size >= MOST_ORIGINS && !this.#contracts.has(origin))
      throw new SpaceError("invalid_skill", `Over ${MOST_ORIGINS} skills need migrations. Save some of them anew.`);
    this.#contracts.set(origin, contracts);
    return origin;
  }

  noteText(skill: StoredSkill): void {
    const [origin, { language }] = [this.of(skill), skill];
    if (origin && language && this.#texts.size < MOST_ORIGINS)
      this.#texts.set(digestOf(skill.code), { origin, language });
  }

  /** The code as it is to be run: marked, if it is just an older skill's. */
  mark(code: string): string {
    const known = this.#texts.size > 0 ? this.#texts.get(digestOf(code)) : undefined;
    return known ? MARK[known.language](code.replace(/^\uFEFF/, ""), known.origin) : code;
  }

  authorshipOf(entry: Entry, origin: string | undefined): Authorship | undefined {
    const contractIn = (each: string): Contract[] =>
      (this.#contracts.get(each) ?? []).filter(({ name }) => this.#catalog().peek(name) === entry);
    const origins = origin ? [] : new Set(Array.from(this.#texts.values(), (text) => text.origin));
    const [[own], possible] = [origin ? contractIn(origin) : [], [...origins].flatMap(contractIn)];
    return own || possible.length > 0 ? { own, possible } : undefined;
  }
}
