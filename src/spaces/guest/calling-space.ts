import type { Ledger } from "../../gate/ledger.ts";
import type { KernelLanguage, RunOptions } from "../../protocol/options.ts";
import { errorText, type Run } from "../../protocol/run.ts";
import type { Skills } from "../../skills/skills.ts";
import type { CallingSpace } from "../../tools/built-ins.ts";
import type { Catalog } from "../../tools/catalog.ts";
import type { SpaceTools } from "../api/space-tools.ts";
import type { FileService } from "./file-service.ts";

export type Reach = {
  files: FileService;
  tools: SpaceTools;
  skills: Skills;
  catalog: Catalog;
  run(code: string, options: RunOptions, parent: Ledger): Promise<Run>;
};

/** What the built-in tools do for a program in `language`, whose calls go to `ledger`. */
export function callingSpace(
  { files, tools, skills, catalog, run }: Reach,
  ledger: Ledger,
  language: KernelLanguage | "bash",
): CallingSpace {
  return {
    skills,
    language,
    workspace: (name, input, signal) => files.runTool(name, input, ledger.runId, signal),
    search: ({ keyword, detail_level: detail, limit }) =>
      tools.search(keyword, { detail, limit, builtIns: true, language: language === "bash" ? "typescript" : language }),
    problems: () => catalog.problems,
    execute: async ({ code, language: asked = language }, signal) => {
      const {
        exitCode,
        result = null,
        stdout,
        stderr,
        error,
      } = await run(code, { language: asked, fresh: true, signal }, ledger);
      return { exit_code: exitCode, result, stdout, stderr: stderr + (error ? errorText(error) : "") };
    },
  };
}
