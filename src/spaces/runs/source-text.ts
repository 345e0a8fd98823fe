import { SpaceError } from "../../protocol/errors.ts";
import { withoutFence } from "../../protocol/fence.ts";

const MAX_CODE_LENGTH = 16 * 1024 * 1024;

/** Code as people save it and models send it: without its byte order mark and outer Markdown fence. */
export function readSource(code: unknown): string {
  if (typeof code !== "string")
    throw new SpaceError("invalid_options", `The code must be a string, not ${typeof code}.`);
  if (code.length > MAX_CODE_LENGTH) {
    throw new SpaceError(
      "invalid_options",
      "The code is longer than 16 MiB. Put its data in a file, and read that from the code.",
    );
  }
  // Both languages read CRLF as LF, even inside strings; bash would take the CR for part of a word.
  return withoutFence(code.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n"));
}
