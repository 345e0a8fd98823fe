// Shows in a terminal what a run displayed: text is printed, and anything else is saved.
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf } from "../protocol/errors.ts";
import { isTextType, type RunOutput } from "../protocol/run.ts";
import { writeGuestText } from "./terminal.ts";

const EXTENSIONS: Record<string, string> = {
  "image/png": "png",
  "image/jpeg": "jpg",
  "image/gif": "gif",
  "image/webp": "webp",
  "image/svg+xml": "svg",
  "application/pdf": "pdf",
  "text/html": "html",
};

/** Under the first free name. No part of it comes from the guest, and no file or link that is there is written to. */
function save({ mimeType, data }: RunOutput): string {
  for (let number = 1; ; number++) {
    const path = resolve(`output-${number}.${EXTENSIONS[mimeType] ?? "bin"}`);
    try {
      writeFileSync(path, data, { flag: "wx", encoding: isTextType(mimeType) ? "utf8" : "base64" });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

/** Each displayed thing once, in its first form. */
export function reportOutputs(outputs: RunOutput[]): void {
  for (const output of outputs.filter(({ isAlternative }) => !isAlternative)) {
    const isPrinted = isTextType(output.mimeType) && !EXTENSIONS[output.mimeType];
    try {
      writeGuestText(process.stdout, `${isPrinted ? output.data : save(output)}\n`);
    } catch (error) {
      const fix = "Run the command in a folder that you can write to, or use --json.";
      process.stderr.write(`agent-spaces: An output was not saved: ${messageOf(error)}. ${fix}\n`);
    }
  }
}
