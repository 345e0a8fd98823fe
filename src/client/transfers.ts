// A file's bytes on their way, in constant memory. Half of a stream cannot be sent again, so a broken one is an error.
import { deferred } from "../protocol/deadline.ts";
import { MAX_READ_BYTES, tooLargeToRead } from "../protocol/files.ts";
import type { Api, Query } from "./http.ts";

const readerOf = (response: Response) => (response.body as ReadableStream<Uint8Array>).getReader();

export async function readWhole(response: Response, path: string): Promise<Uint8Array> {
  const reader = readerOf(response);
  const pieces: Uint8Array[] = [];
  let size = 0;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    pieces.push(piece.value);
    size += piece.value.length;
    if (size <= MAX_READ_BYTES) continue;
    await reader.cancel();
    throw tooLargeToRead(path);
  }
  const whole = new Uint8Array(size);
  for (const piece of pieces.reverse()) {
    size -= piece.length;
    whole.set(piece, size);
  }
  return whole;
}

export function download(api: Api, query: Query | undefined, turn: Promise<void>): ReadableStream<Uint8Array> {
  let opening: Promise<ReturnType<typeof readerOf>> | undefined;
  return new ReadableStream({
    start: () => turn,
    async pull(controller) {
      opening ??= api.send("GET", "/files/", { query }, async (response) => readerOf(response));
      const { value } = await (await opening).read().catch((error) => Promise.reject(api.lost(error)));
      if (value) controller.enqueue(value);
      else controller.close();
    },
    cancel: () => opening?.then((reader) => reader.cancel()),
  });
}

export function upload(api: Api, query: Query | undefined, turn: Promise<void>): WritableStream<Uint8Array | string> {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const abandoned = new AbortController();
  const sent = deferred<unknown>();
  // A race with `sent` at each write would keep every piece until the end.
  let onFailure = (_: unknown): void => {};
  const send = (): Promise<unknown> =>
    api.json("PUT", "/files/", { query, body: readable, signal: abandoned.signal, isSingle: true });
  return new WritableStream({
    async start(controller) {
      await turn;
      send().then(sent.resolve, (error) => {
        sent.reject(error);
        onFailure(error);
        controller.error(error);
      });
    },
    write: (chunk) =>
      new Promise((resolve, reject) => {
        onFailure = reject;
        // A copy, since the caller may reuse its buffer while the piece is still on its way. `sent` tells of a failure.
        writer
          .write(typeof chunk === "string" ? new TextEncoder().encode(chunk) : new Uint8Array(chunk))
          .then(resolve, () => {});
      }),
    async close() {
      writer.close().catch(() => {}); // The same.
      await sent.promise;
    },
    abort: () => abandoned.abort(),
  });
}
