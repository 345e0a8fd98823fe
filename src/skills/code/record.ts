import type { SkillLanguage } from "../../protocol/skills.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { type Contract, contractOf } from "../../tools/contract.ts";
import { oneLine } from "../../tools/declarations/text.ts";
import type { SkillRecord } from "../read-skill.ts";
import { readBash } from "./bash.ts";
import type { Findings } from "./findings.ts";
import { readPython } from "./python.ts";

const MOST_SIGNATURES = 100;
const MOST_USES = 100;

async function read(code: string, language: SkillLanguage): Promise<Findings> {
  if (language === "typescript") return (await import("./typescript.ts")).readTypeScript(code);
  return language === "python" ? readPython(code) : readBash(code);
}

/** What the code offers, and the tools that it calls as they are now. Throws if it has a syntax error. */
export async function recordOf(code: string, language: SkillLanguage, catalog: Catalog): Promise<SkillRecord> {
  const { references, uses, signatures, exports } = await read(code.replace(/^\uFEFF/, ""), language);
  const contracts = new Map<string, Contract>();
  for (const { path, positions } of references) {
    const [root = "", member] = path[0] === "tools" ? path.slice(1) : path;
    const name = catalog.has(root) && catalog.namespaceOf(`${root}.`) ? member && `${root}.${member}` : root;
    if (!name) continue;
    const entry = catalog.peek(name);
    if (!entry && catalog.namespaceOf(name)?.isLoaded !== false) continue;
    // Python keeps its own `sum` or `filter`, whatever a tool is named.
    if (language === "python" && entry && path[0] === entry.name && entry.identifier !== name && !(name in globalThis))
      continue;
    const known = contracts.get(entry?.name ?? name);
    const contract = known ?? (entry && catalog.permits(entry) ? contractOf(entry) : { name: entry?.name ?? name });
    contracts.set(contract.name, { ...contract, positions: Math.max(positions, known?.positions ?? 0) });
  }
  return {
    signatures: signatures.slice(0, MOST_SIGNATURES).map((signature) => oneLine(signature).slice(0, 500)),
    exports: exports.slice(0, MOST_SIGNATURES).filter(({ length }) => length <= 200),
    uses: [...new Set(uses)].slice(0, MOST_USES),
    contracts: [...contracts.values()].sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}
