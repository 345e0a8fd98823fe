// SKILL.md: read leniently, written strictly.
import {
  boolCoreTag,
  defineScalarTag,
  dump,
  FAILSAFE_SCHEMA,
  loadAll,
  mergeTag,
  NOT_RESOLVED,
  nullCoreTag,
} from "js-yaml";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { isRecord } from "../protocol/record.ts";
import { BEGIN, END, handWritten, type Skill } from "../protocol/skills.ts";
import { oneLine } from "../tools/declarations/text.ts";
import { folderName } from "./names.ts";

export type Manifest = Pick<Skill, "name" | "description" | "tags" | "version" | "instructions"> & {
  /** The path of the saved code. */
  script: string | undefined;
  /** All of the front matter, so that a save keeps what it does not know. */
  fields: Record<string, unknown>;
};

const MAX_FRONT_MATTER = 32 * 1024;
const [NAME, VERSION, SCRIPT] = ["agent-spaces-name", "agent-spaces-version", "agent-spaces-script"];

const textOf = (value: unknown): string => (typeof value === "object" ? "" : String(value ?? ""));

/** `version: 1.10` and `name: 007` stay text, since as numbers they would be written back changed. */
const exactNumber = defineScalarTag("!number", {
  implicit: true,
  resolve: (text) => (JSON.stringify(Number(text)) === text ? Number(text) : NOT_RESOLVED),
  identify: () => false,
});
/** A value with a tag, such as `!!int 3`, is read as text. */
const anyTag = defineScalarTag("", { matchByTagPrefix: true, resolve: String, identify: () => false });
const schema = FAILSAFE_SCHEMA.withTags(nullCoreTag, boolCoreTag, exactNumber, mergeTag, anyTag);

function readFields(yaml: string): unknown {
  const read = (text: string): unknown => loadAll(text, { schema, json: true, maxAliases: 100 })[0];
  try {
    return read(yaml);
  } catch (error) {
    // "description: Use when: ..." is not YAML, but other agents take it.
    const quoted = yaml.replace(
      /^([\w-]+): +([^\s"'[{|>].*(?:\n +\S.*)*)/gm,
      (_, key, value) => `${key}: ${JSON.stringify(oneLine(value))}`,
    );
    try {
      return read(quoted);
    } catch {
      throw new Error(`its front matter is not YAML: ${messageOf(error).split(/:?\n/)[0]}.`);
    }
  }
}

/** Throws an error that says what is wrong with the file. */
export function readManifest(saved: string, folder: string): Manifest {
  const text = saved.replace(/\r\n?/g, "\n").trimStart();
  const [whole, yaml = ""] = /^---[ \t]*(\n.*?)^---[ \t]*$/ms.exec(text.slice(0, MAX_FRONT_MATTER)) ?? [];
  if (!whole || !text.startsWith(whole))
    throw new Error('it must begin with a name and a description, between two lines of "---".');
  // Text that was pasted from a page has no-break spaces where YAML wants plain ones.
  const fields = readFields(yaml.replace(/^\u00a0+|(?<=:)\u00a0/gm, (blanks) => " ".repeat(blanks.length)));
  if (!isRecord(fields) || !textOf(fields.description).trim())
    throw new Error('its front matter has no description. Add a line "description: what it does".');
  const metadata = isRecord(fields.metadata) ? fields.metadata : {};
  const [name, savedName] = [oneLine(textOf(fields.name)) || folder, textOf(metadata[NAME])];
  const tags = metadata.tags ?? fields.tags;
  return {
    name: folderName(savedName) === name ? savedName : name,
    description: textOf(fields.description).trim(),
    tags: (Array.isArray(tags) ? tags : textOf(tags).split(",")).map((tag) => textOf(tag).trim()).filter(Boolean),
    version: /^\d{1,15}$/.test(textOf(metadata[VERSION])) ? Number(metadata[VERSION]) : 0,
    script: textOf(metadata[SCRIPT]) || undefined,
    instructions: text.slice(whole.length).trim(),
    fields,
  };
}

type Written = Omit<Skill, "code" | "status" | "problems" | "instructions"> & { script: string };

const asText = (text: string): string => oneLine(text).replace(/[\\`*_[\]<>#|~&]/g, "\\$&");

function fenced(lines: string[], language: string | null): string {
  const code = lines.map(oneLine).join("\n");
  const longest = (code.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  return `${"`".repeat(longest + 1)}${language}\n${code}\n${"`".repeat(longest + 1)}`;
}

function body({ name, description, usage, script, language, signatures, tools, tags }: Written): string {
  const list = (title: string, items: string[]): string[] =>
    items.length > 0 ? [`${title}: ${items.map(asText).join(", ")}`] : [];
  return [
    BEGIN,
    `# ${name}`,
    asText(description).replace(/^(\d*)([-+=.)])/, "$1\\$2"),
    "## Use",
    `The code is in [${script}](${script}). In a space:`,
    fenced([usage], language),
    ...(signatures.length > 0 ? ["## Signatures", fenced(signatures, language)] : []),
    ...list("Tools", tools).map((line) => line.replaceAll("\\_", "_")),
    ...list("Tags", tags),
    END,
  ].join("\n\n");
}

/** What a person, or another agent, wrote in the earlier file stays. */
export function writeManifest(skill: Written, earlier: Manifest | undefined): string {
  const { name: _, tags: __, metadata, ...others } = earlier?.fields ?? {};
  // The format allows only text in `metadata`.
  const kept = Object.entries(isRecord(metadata) ? metadata : {}).filter(([key]) => key !== "tags");
  const fields = {
    ...others,
    description: skill.description,
    metadata: {
      ...Object.fromEntries(kept.map(([key, value]) => [key, typeof value === "object" ? value : String(value)])),
      ...(skill.tags.length > 0 && { tags: skill.tags.join(", ") }),
      [NAME]: skill.name,
      [VERSION]: String(skill.version),
      [SCRIPT]: skill.script,
    },
  };
  // Some readers end the front matter at the first "---", wherever it stands, and some refuse these characters.
  const yaml = dump(fields, { forceQuotes: true, quoteStyle: "double", lineWidth: -1 }).replace(
    /-(?=--)|[\x7f-\xa0\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const front = `---\n${dump({ name: folderName(skill.name) })}${yaml}---\n`;
  // It could not be read back, so the save would break the skill.
  if (front.length > MAX_FRONT_MATTER)
    throw new SpaceError("invalid_skill", "The front matter of its SKILL.md would take over 32 KiB. Shorten it there.");
  const [before, after] = handWritten(earlier?.instructions ?? "");
  const parts = [before, body(skill), after].filter(Boolean);
  return `${front}\n${parts.join("\n\n")}\n`;
}
