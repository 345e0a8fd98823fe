// The built-in tools that work on files. The host has checked their input against src/tools/built-ins.ts.
import { isUtf8 } from "node:buffer";
import fs from "node:fs";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { SpaceError } from "../../../src/protocol/errors.ts";
import type { FileRequest } from "../../../src/protocol/file-messages.ts";
import type { Edit } from "../../../src/protocol/operations.ts";
import { applyEdits } from "./edit.ts";
import { grep, largest, list } from "./find.ts";
import { readWhole, requireReadable, writeWhole } from "./transfers.ts";

export type Input = {
  path: string;
  content: string | Uint8Array;
  edits: Edit[];
  pattern: string;
  recursive: boolean;
  limit: number;
  include_ignored: boolean;
};

const MAX_TEXT_BYTES = 32 * 1024 * 1024;
/** Past these a diff would hold up other requests, and be of no use to a reader. */
const MAX_DIFFED_BYTES = 4 * 1024 * 1024;
const DIFF_LIMITS = { maxEditLength: 2000, timeout: 100 };
const MAX_DIFF_LENGTH = 100_000;

function readText(path: string): string {
  requireReadable(path, MAX_TEXT_BYTES);
  const text = fs.readFileSync(path, "utf8");
  if (!text.includes("\uFFFD") || isUtf8(readWhole(path))) return text;
  throw new SpaceError(
    "file_failed",
    `"${path}" is not UTF-8 text. Read it as bytes, with Bun.file(path).bytes() or open(path, "rb").`,
  );
}

/** `before` is nothing if the old file was too large to compare. */
function diff(path: string, before: Buffer | undefined, after: Buffer): string {
  if (before?.equals(after)) return "";
  const isSmallText = (content: Buffer): boolean => content.length <= MAX_DIFFED_BYTES && isUtf8(content);
  const options = { ...DIFF_LIMITS, context: 3, headerOptions: FILE_HEADERS_ONLY };
  const patch =
    before &&
    isSmallText(before) &&
    isSmallText(after) &&
    createTwoFilesPatch(path, path, before.toString(), after.toString(), undefined, undefined, options);
  return patch && patch.length <= MAX_DIFF_LENGTH
    ? patch
    : `The file now has ${after.length} bytes. The change is binary, or too large to show.\n`;
}

function replace(path: string, before: Buffer | undefined, after: Buffer): { path: string; diff: string } {
  writeWhole(path, after);
  return { path, diff: diff(path, before, after) };
}

function contentBefore(path: string): Buffer | undefined {
  const size = fs.statSync(path, { throwIfNoEntry: false })?.size;
  if (size === undefined) return Buffer.alloc(0);
  return size <= MAX_DIFFED_BYTES ? readWhole(path) : undefined;
}

export function runWorkspaceTool(
  { name, threads, run }: Extract<FileRequest, { type: "tool" }>,
  input: Input,
): unknown {
  const { path } = input;
  const scope = { path, includeIgnored: input.include_ignored, threads, run };
  switch (name) {
    case "read_file":
      return readText(path);
    case "write_file":
      return replace(path, contentBefore(path), Buffer.from(input.content));
    case "edit_file": {
      const before = readWhole(path);
      return replace(path, before, applyEdits(path, before, input.edits));
    }
    case "list_files":
      return list(scope, input.recursive);
    case "grep_file":
      return grep(scope, input.pattern).then((matches) => ({ matches }));
    case "largest_files":
      return largest(scope, input.limit);
  }
}
