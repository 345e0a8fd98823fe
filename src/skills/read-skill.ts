// One skill's folder, read into plain data.
import { basename, join, parse } from "node:path";
import { z } from "zod";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { SkillLanguage } from "../protocol/skills.ts";
import { contractSchema } from "../tools/contract.ts";
import type { Folder } from "./folder.ts";
import { type Manifest, readManifest } from "./manifest.ts";
import { folderName } from "./names.ts";

export const MANIFEST = "SKILL.md";
export const MAX_TEXT_BYTES = 1024 * 1024;
export const MAX_RECORD_BYTES = 4 * 1024 * 1024;

export const versionPath = (version: number, file?: "manifest.md" | "pending.md" | "record.json"): string =>
  `.versions/${version}${file ? `/${file}` : ""}`;

const recordSchema = z.object({
  signatures: z.array(z.string()),
  /** The names that it can be imported by. */
  exports: z.array(z.string()),
  /** The skills that it uses. */
  uses: z.array(z.string()),
  contracts: z.array(contractSchema),
});

/** What a save found in the code. */
export type SkillRecord = z.infer<typeof recordSchema>;

export type StoredSkill = Manifest &
  SkillRecord & {
    folder: string;
    code: string;
    language: SkillLanguage | null;
    /** The bytes that were read. */
    size: number;
  };

const NO_RECORD: SkillRecord = { signatures: [], exports: [], uses: [], contracts: [] };

export function languageOf(path = ""): SkillLanguage | null {
  if (/\.(?:[cm]?[jt]s)$/i.test(path)) return "typescript";
  return /\.py$/i.test(path) ? "python" : /\.(?:ba)?sh$/i.test(path) ? "bash" : null;
}

export const manifestIn = (folder: Folder): string | undefined =>
  [MANIFEST, "skill.md", "Skill.md", "SKILL.MD"].find((name) => folder.stat(name));

/** Of a skill that was written elsewhere: its only script, or the one that is named like it. */
function mainScript(folder: Folder, name: string): string | undefined {
  const scriptsIn = (inner: Folder): string[] =>
    inner.entries().flatMap((entry) => (entry.isFile() && languageOf(entry.name) ? [entry.name] : []));
  const below = folder.stat("scripts")?.isDirectory() ? (folder.in(["scripts"], scriptsIn) ?? []) : [];
  const scripts = [...below.map((script) => `scripts/${script}`), ...scriptsIn(folder)];
  const isMain = (script: string): boolean =>
    [folderName(name), "main", "index"].includes(folderName(parse(script).name));
  return scripts.length === 1 ? scripts[0] : scripts.find(isMain);
}

/** Windows programs also write UTF-16, which they mark. */
const decode = (bytes: Buffer): string => new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);

/** `file` is the manifest to go by: the current one, or that of an earlier version. */
export function readSkill(folder: Folder, file: string): StoredSkill | undefined {
  const bytes = folder.read(file, MAX_TEXT_BYTES);
  if (!bytes) return undefined;
  try {
    const manifest = readManifest(decode(bytes), basename(folder.path));
    const script = manifest.script ?? mainScript(folder, manifest.name);
    const code = script === undefined ? Buffer.alloc(0) : folder.read(script, MAX_TEXT_BYTES);
    if (!code) throw new Error(`its script ${script} is missing. Save the skill again.`);
    const json = manifest.version
      ? folder.read(versionPath(manifest.version, "record.json"), MAX_RECORD_BYTES)
      : undefined;
    const record = json ? recordSchema.safeParse(JSON.parse(json.toString())).data : NO_RECORD;
    if (!record) throw new Error("the record of its tools is damaged. Save the skill again.");
    const size = bytes.length + code.length + (json?.length ?? 0);
    const language = languageOf(script);
    return { ...manifest, ...record, script, size, language, code: decode(code), folder: basename(folder.path) };
  } catch (error) {
    throw new SpaceError("invalid_skill", `${join(folder.path, file)} cannot be used: ${messageOf(error)}`);
  }
}
