import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { type ErrorCode, messageOf, SpaceError } from "../protocol/errors.ts";

/** A file's text, or stdin's for "-". */
export async function readText(file: string, code: ErrorCode = "invalid_options"): Promise<string> {
  const bytes = await (file === "-" ? buffer(process.stdin) : readFile(file)).catch((error) => {
    throw new SpaceError(
      code,
      `Cannot read ${file}: ${error.code === "ENOENT" ? "there is no such file." : messageOf(error)}`,
    );
  });
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SpaceError(code, `${file === "-" ? "The input" : file} is not UTF-8 text. Save it as UTF-8.`);
  }
}
