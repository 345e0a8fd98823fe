import { readText } from "../config/read-text.ts";
import type { Run, RunOptions } from "../index.ts";
import { SpaceError } from "../protocol/errors.ts";
import { errorText } from "../protocol/run.ts";
import { encodeValue } from "../protocol/values.ts";
import { loadRewriter } from "../spaces/runs/rewriter.ts";
import { isTypeScript, languageOf } from "./language.ts";
import { type SpaceFlags, withSpace } from "./open-space.ts";
import { reportOutputs } from "./outputs.ts";
import { writeGuestText } from "./terminal.ts";

type RunFlags = SpaceFlags & { eval?: string; language?: string; check?: boolean };

function report({ result, error, outputs }: Run): void {
  reportOutputs(outputs);
  if (result !== undefined && !outputs.some(({ isResult }) => isResult))
    writeGuestText(process.stdout, `${typeof result === "string" ? result : encodeValue(result).json}\n`);
  if (error) writeGuestText(process.stderr, errorText(error));
}

export async function run(file: string | undefined, flags: RunFlags): Promise<void> {
  if ((file === undefined) === (flags.eval === undefined)) {
    throw new SpaceError("invalid_options", 'Give one program: a file, "-" for stdin, or -e CODE.');
  }
  const code = flags.eval ?? (await readText(file ?? "-"));
  const language = languageOf(file, flags.language) as RunOptions["language"];
  // The parser loads while the sandbox starts. The run hears of a failure.
  if (isTypeScript(language)) loadRewriter().catch(() => {});
  const streams: RunOptions = {
    onStdout: (text) => writeGuestText(process.stdout, text),
    onStderr: (text) => writeGuestText(process.stderr, text),
  };
  const finished = await withSpace(flags, file, (space) =>
    space.run(code, { language, check: flags.check, ...(!flags.json && streams) }),
  );
  if (flags.json) writeGuestText(process.stdout, `${encodeValue(finished).json}\n`);
  else report(finished);
  process.exitCode = finished.exitCode ?? 1;
}
