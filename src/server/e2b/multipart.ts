// The files of a multipart/form-data upload, one after another and in constant memory.
import type { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { Busboy } from "@fastify/busboy";
import { brokenUpload, refusal } from "./errors.ts";

const MAX_PARTS = 10_000;

type Take = (name: string | undefined, content: Readable) => Promise<void>;

/** A form escapes three characters of a file's name, but not the backslash, which the parser takes for an escape. */
export function pathIn(name = ""): string {
  if (/["\\]/.test(name)) throw refusal("A part's filename cannot hold a backslash. Write that file by itself.");
  return name.replace(/%(?:22|0D|0A)/g, decodeURIComponent);
}

function parserFor(contentType: string) {
  try {
    const headers = { "content-type": contentType };
    return new Busboy({ headers, preservePath: true, isPartAFile: () => true, limits: { parts: MAX_PARTS } });
  } catch (error) {
    throw brokenUpload(error);
  }
}

/** Calls `take` for each part named "file". The content of one that is cut short ends in an error. */
export async function eachFile(contentType: string, body: AsyncIterable<Uint8Array>, take: Take): Promise<void> {
  const parser = parserFor(contentType);
  let latest: Readable | undefined;
  let all = Promise.resolve();
  let allButLatest = all;
  parser.on("partsLimit", () => parser.destroy(refusal(`An upload can hold ${MAX_PARTS} files. Send several.`)));
  parser.on("file", (field, content, name) => {
    // The parser reports a cut and then ends the part as if it were whole.
    latest = content.on("error", (error) => content.destroy(brokenUpload(error)));
    allButLatest = all;
    all = all.then(() => (field === "file" ? take(name, content) : finished(content.resume())));
    all.catch((error) => parser.destroy(error));
  });
  // The parser waits for the reader of a large part, but would queue any number of small ones.
  async function* paced(): AsyncGenerator<Uint8Array> {
    for await (const chunk of body) {
      yield chunk;
      await allButLatest;
    }
  }
  try {
    await pipeline(paced, parser);
  } catch (error) {
    latest?.destroy(brokenUpload(error));
    await all;
    throw brokenUpload(error);
  }
  await all;
}
