// What a model is told of a space. It depends on the space's options alone, so that prompt caches hit.
import { posix } from "node:path";
import { WORKSPACE } from "../protocol/layout.ts";
import { type KernelLanguage, type Mount, type ResolvedLimits, resolveLimits } from "../protocol/options.ts";
import type { Policy } from "../protocol/policy.ts";
import { BUILT_INS } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import { declarations } from "../tools/declarations/declarations.ts";
import type { Entry } from "../tools/entry.ts";
import { askedBy } from "../tools/tool-rules.ts";
import type { Briefing } from "./briefing.ts";
import { listOf, outline } from "./outline.ts";

/** What a model needs to know of a space. */
export type Facts = {
  catalog: Catalog;
  limits: ResolvedLimits;
  policy: Policy;
  mounts: Mount[];
  /** The names of the variables that hold secrets. */
  secrets: string[];
  hasPii: boolean;
  packages: { python?: string[]; npm?: string[] };
};

const MAX_DECLARED_TOOLS = 30;
const MAX_DECLARED_LENGTH = 4000;
const LIST_TOKENS = 100;

function describeTools({ entries, names }: Catalog, language: KernelLanguage): string {
  const given = entries.filter(({ isBuiltIn }) => !isBuiltIn);
  const search = language === "python" ? 'search_tools(keyword, "full") in code' : "search_tools";
  if (given.length <= MAX_DECLARED_TOOLS) {
    const declared = declarations(given.map(withoutObserved), language).trimEnd();
    const empty = names.namespaces.filter((name) => !given.some(({ identifier }) => identifier.startsWith(`${name}.`)));
    const later = empty.length > 0 ? `\nNo tools yet in ${listOf(empty, LIST_TOKENS)}; try ${search}.` : "";
    if (declared.length <= MAX_DECLARED_LENGTH) return `${declared && `Tools:\n${declared}`}${later}`.trim();
  }
  const identifiers = given.map(({ identifier }) => identifier);
  return `There are ${given.length} tools. Get a declaration with ${search} before its first use.\n${outline(identifiers, names.namespaces)}`;
}

/** A learned result type would make the text differ from one space to the next. Search shows it. */
function withoutObserved({ identifier, description, input, output, observed }: Entry) {
  return { identifier, description, input, output: observed ? undefined : output };
}

function describeSpace({ limits, policy, mounts, secrets, hasPii, packages }: Facts): string[] {
  const usual = resolveLimits();
  const listed = (label: string, items: string[] = []): string =>
    items.length > 0 ? `${label}: ${listOf(items, LIST_TOKENS)}.` : "";
  const changed = (name: "memoryMb" | "diskMb" | "toolCalls", unit: string): string[] =>
    limits[name] === usual[name] ? [] : [`${limits[name]} ${unit}`];
  return [
    listed("Limits", [
      `${limits.timeout / 1000} s a run`,
      ...changed("toolCalls", "tool calls a run"),
      ...changed("memoryMb", "MB of memory"),
      ...changed("diskMb", "MB of disk"),
    ]),
    listed("Network only to", policy.network?.allow) || "No network.",
    listed(
      "Mounted",
      mounts.map(({ target, writable }) => (writable ? target : `${target} (read-only)`)),
    ),
    listed("Installed for Python", packages.python),
    listed("Installed from npm", packages.npm),
    listed("Environment variables with placeholders that work as the real secrets", secrets),
    hasPii ? "Personal data shows as tokens such as [EMAIL_1]. Pass them on unchanged: tools get the real values." : "",
  ].filter(Boolean);
}

function instructionsIn(language: KernelLanguage, facts: Facts, builtIns: string[]): string {
  const isPython = language === "python";
  const tools = describeTools(facts.catalog, language);
  const fileTools = ["read_file(path)", "write_file(path, content)", "list_files(path)", "grep_file(pattern, path)"];
  const skillTools = ["search_skills(keyword)", "load_skill(name)", "save_skill(name, code, description=…)"];
  const helpers = [...fileTools, ...(isPython ? skillTools : [])].filter((call) =>
    builtIns.includes(call.slice(0, call.indexOf("("))),
  );
  const sentences = [
    `Code runs in a sandbox, in ${WORKSPACE}. Files and variables persist.`,
    tools && `Tools are global functions, called with keywords${isPython ? "" : " in Python"}.`,
    "You see only prints and the last expression: do a whole job in one program, and output only what you need.",
    `Built in: ${["display(plot|table|image)", ...helpers].join(", ")}.`,
    ...describeSpace(facts),
  ];
  return `${sentences.filter(Boolean).join(" ")}\n${tools}`.trimEnd();
}

export function instructionsFor(facts: Facts): Briefing {
  const asks = askedBy(facts.policy.tools);
  const free = facts.catalog.entries.filter((entry) => BUILT_INS.has(entry.name) && !asks?.(entry));
  const withheld = [...BUILT_INS.keys()].filter((name) => !free.some((entry) => entry.name === name));
  const builtIns = free.filter(({ isBuiltIn }) => isBuiltIn).map(({ name }) => name);
  const isMounted = (folder: string): boolean =>
    facts.mounts.some(({ target }) => `${folder}/`.startsWith(`${posix.resolve(WORKSPACE, target)}/`));
  return {
    instructions: instructionsIn("typescript", facts, builtIns),
    pythonInstructions: instructionsIn("python", facts, builtIns),
    resultFolders: [`${WORKSPACE}/.results`, "/tmp/results"].filter((folder) => !isMounted(folder)),
    withheld,
    hasPii: facts.hasPii,
  };
}
