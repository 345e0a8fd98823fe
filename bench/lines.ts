import type { Readable } from "node:stream";

/** Searches only the new chunk for a line's end, so that a line of megabytes costs no more than it must. */
export function onJsonLines<Message>(stream: Readable, handle: (message: Message) => void): void {
  let partial = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n", start)) {
      handle(JSON.parse(partial + chunk.slice(start, end)));
      partial = "";
      start = end + 1;
    }
    partial += chunk.slice(start);
  });
}
