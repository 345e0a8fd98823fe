// The files of a multipart/form-data upload, one after another and in constant memory. The usual parsers take a
// backslash in a name for an escape, which forms do not, and pass over a damaged part in silence.
import { brokenUpload, refusal } from "./errors.ts";

const MAX_PARTS = 10_000;
const MAX_HEAD_BYTES = 16 * 1024;
const LINE_END = "\r\n";

export type Bytes = AsyncIterable<Uint8Array>;

class Reader {
  readonly #pieces: AsyncIterator<Uint8Array>;
  /** So that the first boundary looks like the others. */
  #rest: Buffer = Buffer.from(LINE_END);

  constructor(pieces: AsyncIterator<Uint8Array>) {
    this.#pieces = pieces;
  }

  async isAt(text: string): Promise<boolean> {
    while (this.#rest.length < text.length) await this.#readMore();
    return this.#rest.toString("latin1", 0, text.length) === text;
  }

  /** What comes before the mark, which is then passed. */
  async *upTo(mark: string): AsyncGenerator<Buffer> {
    for (;;) {
      const at = this.#rest.indexOf(mark);
      const piece = this.#rest.subarray(0, at < 0 ? Math.max(0, this.#rest.length - mark.length) : at);
      this.#rest = this.#rest.subarray(at < 0 ? piece.length : at + mark.length);
      if (piece.length > 0) yield piece;
      if (at >= 0) return;
      await this.#readMore();
    }
  }

  async textUpTo(mark: string): Promise<string> {
    let text = Buffer.alloc(0);
    for await (const piece of this.upTo(mark)) {
      text = Buffer.concat([text, piece]);
      if (text.length > MAX_HEAD_BYTES) throw brokenUpload("what is not a file takes more than 16 KiB");
    }
    return text.toString();
  }

  async #readMore(): Promise<void> {
    const { done, value } = await this.#pieces.next().catch((error) => Promise.reject(brokenUpload(error)));
    if (done) throw brokenUpload("it ends before its last boundary");
    this.#rest = Buffer.concat([this.#rest, value]);
  }
}

/** A form escapes three characters in these, and no others. */
function namesIn(head: string): Record<string, string | undefined> {
  const [, parameters] = /\r\ncontent-disposition: *form-data(;[^\r]*)/i.exec(head) ?? [];
  if (!parameters) throw brokenUpload("a part has no Content-Disposition with a name");
  const found = parameters.matchAll(/; *(name|filename)=(?:"([^"]*)"|([^\s;"]+))/gi);
  return Object.fromEntries(
    Array.from(found, ([, key = "", quoted, bare = ""]) => [
      key.toLowerCase(),
      (quoted ?? bare).replace(/%(?:22|0D|0A)/g, decodeURIComponent),
    ]),
  );
}

/** The parts named "file". Read each to its end, which is an error if it was cut short. */
export async function* filesIn(type: string, body: Bytes): AsyncGenerator<{ filename?: string; content: Bytes }> {
  const [, quoted, bare] = /;\s*boundary=(?:"([ !#-~]{1,70})"|([!#-:<-~]{1,70}))/i.exec(type) ?? [];
  if (!quoted && !bare) throw brokenUpload("its Content-Type names no boundary");
  const boundary = `${LINE_END}--${quoted ?? bare}`;
  const pieces = body[Symbol.asyncIterator]();
  const reader = new Reader(pieces);
  try {
    await reader.textUpTo(boundary);
    for (let count = 1; !(await reader.isAt("--")); count++) {
      if (count > MAX_PARTS) throw refusal(`An upload can hold ${MAX_PARTS} files. Send several.`);
      const head = await reader.textUpTo(LINE_END + LINE_END);
      if (head.includes(boundary)) throw brokenUpload("a part's headers do not end");
      const { name, filename } = namesIn(head);
      if (name === "file") yield { filename, content: reader.upTo(boundary) };
      else await reader.textUpTo(boundary);
    }
  } finally {
    await pieces.return?.();
  }
}
