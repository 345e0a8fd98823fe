// The few tools that a model needs. This file and its imports use only a space's public methods and web APIs.
import type { Decisions } from "../protocol/approvals.ts";
import { within } from "../protocol/deadline.ts";
import { abridge, messageOf } from "../protocol/errors.ts";
import { type Language, languageOfFence } from "../protocol/fence.ts";
import { suggest } from "../protocol/nearest.ts";
import type { KernelLanguage } from "../protocol/options.ts";
import type { Shown } from "../protocol/queries.ts";
import type { Run } from "../protocol/run.ts";
import { refuseTokens, type Skill, type SkillInput } from "../protocol/skills.ts";
import type { Briefing } from "./briefing.ts";
import {
  codeIn,
  DEFINITIONS,
  type Input,
  readArguments,
  type ToolkitTool,
  type ToolName,
  toolNamed,
} from "./definitions.ts";
import { describeSkill, findTools, summarizeSkill, type ToolFinder } from "./describe-found.ts";
import { type Answer, describeRun } from "./describe-run.ts";
import { skillOfferer } from "./offer-skill.ts";
import { type Save, saveIn, shortenText, wellFormed } from "./shorten.ts";

export type { Answer, Briefing, ToolkitTool };
export type CallOptions = { signal?: AbortSignal; onStdout?: (text: string) => void };

export type Toolkit = {
  instructions: string;
  tools: ToolkitTool[];
  /** Never rejects: what goes wrong is an answer for the model. Also answers `code_exec`, whose input is Python. */
  call(name: string, input: unknown, options?: CallOptions): Promise<Answer>;
  resume(runId: string, decisions: Decisions, options?: CallOptions): Promise<Answer>;
  /** A run, in the words that `call` would give. */
  describe(run: Run): Promise<Answer>;
  /** The text itself, or past `maxLength` its two ends and the path of a file that holds it all. */
  shorten(text: string, maxLength?: number): Promise<string>;
  /** Writes a file beside the large results. Gives "saved in PATH", or "not saved" with the cause. */
  save: Save;
  briefing: Briefing;
};

export type ToolkitSpace = {
  run(code: string, options: CallOptions & { language?: Language; fresh?: boolean }): Promise<Run>;
  resume(runId: string, decisions: Decisions, options: CallOptions): Promise<Run>;
  files: { write(path: string, content: string | Uint8Array): Promise<void> };
  noteShown(shown: Shown): Promise<void>;
  tools: ToolFinder;
  skills: {
    save(skill: SkillInput): Promise<Skill>;
    load(name: string): Promise<Skill>;
    list(): Promise<Skill[]>;
    search(query: string, options: { limit: number }): Promise<Skill[]>;
    problems(): Promise<string[]>;
  };
};

/** An answer, with the name of the skill that it holds. */
type Told = Answer & { skill?: string };

export const CODE_EXEC = "code_exec";

const failure = (text: string): Answer => ({ text: wellFormed(`Error: ${abridge(text)}`), isError: true, images: [] });

/** How long an answer waits for a server to count it. */
const COUNTING_TIME = 1000;

/** Never rejects: a model must get its answer even if the space has gone. */
export async function countShown(space: Pick<ToolkitSpace, "noteShown">, text: string, about: Omit<Shown, "bytes">) {
  const counting = async () => space.noteShown({ bytes: new TextEncoder().encode(text).length, ...about });
  await within(COUNTING_TIME, counting(), () => new Error("late")).catch(() => {});
}

export function createToolkit(space: ToolkitSpace, briefing: Briefing): Toolkit {
  const save = saveIn(space.files, briefing.resultFolders);
  const describe = (run: Run): Promise<Answer> => describeRun(run, save);
  // The policy for a built-in also holds for the tool of its name. One that needs approval is left to code, which can wait.
  const names = (Object.keys(DEFINITIONS) as ToolName[]).filter(
    (name) => !name.includes("skill") || !briefing.withheld.includes(name),
  );
  const withOffer = skillOfferer(space);
  /** That of the model's last program. */
  let spoken: KernelLanguage = "typescript";

  /** Personal data is tokenized as it leaves a run, so text from elsewhere passes through one. */
  async function hide(text: string): Promise<string> {
    if (!briefing.hasPii) return text;
    const { result, error } = await space.run(`(${JSON.stringify(text)})`, { fresh: true });
    if (typeof result !== "string") throw new Error(error?.message);
    return result;
  }

  async function say(text: string): Promise<Answer> {
    return { text: wellFormed(await shortenText(await hide(text), save)), isError: false, images: [] };
  }

  const listSkills = (found: Skill[], ifNone: string, problems: string[] = []) =>
    say([found.map(summarizeSkill).join("\n") || ifNone, ...problems.slice(0, 5)].join("\n"));

  const handlers: { [Name in ToolName]: (input: Input<Name>, options: CallOptions) => Promise<Told> } = {
    async execute_code({ code, language = languageOfFence(code) ?? "typescript" }, options) {
      if (language !== "bash") spoken = language;
      const answer = await describe(await space.run(code, { language, ...options }));
      return names.includes("save_skill") ? withOffer(answer) : answer;
    },
    search_tools: async ({ keyword, detail_level = "full" }) =>
      say(await findTools(space.tools, keyword, detail_level, spoken)),
    async save_skill({ code, language = languageOfFence(code) ?? spoken, ...about }) {
      if (briefing.hasPii) refuseTokens({ ...about, code });
      const saved = await space.skills.save({ ...about, code, language });
      return say(`Saved ${summarizeSkill(saved)}`);
    },
    async load_skill({ name }) {
      const skill = await space.skills.load(name);
      return { ...(await say(describeSkill(skill))), skill: skill.name };
    },
    list_skills: async () =>
      listSkills(await space.skills.list(), "No skill has been saved yet.", await space.skills.problems()),
    search_skills: async ({ keyword }) =>
      listSkills(await space.skills.search(keyword, { limit: 5 }), "No skill matches."),
  };

  async function call(name: string, input: unknown, options: CallOptions = {}): Promise<Told> {
    if (name === CODE_EXEC) {
      const code = codeIn(input);
      if (typeof code !== "string") return failure(`${CODE_EXEC} takes the text of a Python program.`);
      return call("execute_code", { code, language: languageOfFence(code) ?? "python" }, options);
    }
    const known = names.find((candidate) => candidate === name);
    if (!known) {
      const advice = `${suggest(String(name), names)} Other functions are called from code, in execute_code.`;
      return failure(`No tool is named "${name}". ${advice}`);
    }
    try {
      if (known !== "execute_code") options.signal?.throwIfAborted();
      return await handlers[known](readArguments(known, input) as never, options);
    } catch (error) {
      return failure(await hide(messageOf(error)).catch(messageOf));
    }
  }

  async function counted({ skill, ...answer }: Told): Promise<Answer> {
    await countShown(space, answer.text, { runId: answer.run?.id, skill });
    return answer;
  }

  return {
    instructions: briefing.instructions,
    tools: names.map(toolNamed),
    call: (name, input, options) => call(name, input, options).then(counted),
    resume: async (runId, decisions, options = {}) =>
      space.resume(runId, decisions, options).then(describe).then(counted),
    describe: (run) => describe(run).then(counted),
    shorten: (text, maxLength) => shortenText(text, save, maxLength),
    save,
    briefing,
  };
}
