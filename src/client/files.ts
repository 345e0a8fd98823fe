// A remote space's files. As on a host, operations apply in the order in which they were called.
import { contentSchema, pathSchema } from "../protocol/fields.ts";
import { InOrder } from "../protocol/in-order.ts";
import type { Edit } from "../protocol/operations.ts";
import { parse } from "../protocol/parse.ts";
import type { FileWatch, WatchOptions } from "../spaces/api/file-watch.ts";
import type { FileEntry, Match } from "../spaces/api/files.ts";
import type { Files } from "../spaces/interface.ts";
import type { Api, Call } from "./http.ts";
import { download, readWhole, upload } from "./transfers.ts";
import { watchFolder } from "./watch.ts";

/** A URL's own path would lose `.` and `..`. */
const at = (path: string, more?: Call["query"]): Call["query"] => ({ path: parse(pathSchema, path, "path"), ...more });
const ONLY_A_FILE = { listing: false };

export class RemoteFiles implements Files {
  readonly #api: Api;
  readonly #inOrder = new InOrder();

  constructor(api: Api) {
    this.#api = api;
  }

  async read(path: string): Promise<string> {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(await this.readBytes(path));
  }

  async readBytes(path: string): Promise<Uint8Array> {
    const query = at(path, ONLY_A_FILE);
    return this.#inOrder.add(() =>
      this.#api.send("GET", "/files/", { query }, (response) => readWhole(response, path)),
    );
  }

  async write(path: string, content: string | Uint8Array): Promise<void> {
    const [query, checked] = [at(path), parse(contentSchema, content, "content")];
    const body = typeof checked === "string" ? new TextEncoder().encode(checked) : checked;
    await this.#inOrder.add(() => this.#api.json("PUT", "/files/", { query, body }));
  }

  edit(path: string, edits: Edit[]): Promise<void> {
    return this.#change("edit", { path, edits });
  }

  delete(path: string): Promise<void> {
    return this.#change("delete", { path });
  }

  mkdir(path: string): Promise<FileEntry> {
    return this.#change("mkdir", { path });
  }

  move(from: string, to: string): Promise<FileEntry> {
    return this.#change("move", { from, to });
  }

  stat(path: string): Promise<FileEntry> {
    return this.#ask("stat", { path });
  }

  list(path?: string, options?: { recursive?: boolean }): Promise<string[]> {
    return this.#items("list", { ...options, path });
  }

  entries(path?: string, options?: { depth?: number }): Promise<FileEntry[]> {
    return this.#items("entries", { ...options, path });
  }

  grep(pattern: string, path?: string): Promise<Match[]> {
    return this.#items("grep", { pattern, path });
  }

  watch(path?: string, options: WatchOptions = {}): Promise<FileWatch> {
    return this.#inOrder.add(() => watchFolder(this.#api, path, options));
  }

  readStream(path: string): ReadableStream<Uint8Array> {
    return download(this.#api, at(path, ONLY_A_FILE), this.#inOrder.settled);
  }

  writeStream(path: string): WritableStream<Uint8Array | string> {
    return upload(this.#api, at(path), this.#inOrder.settled);
  }

  #change<Value>(action: string, json: object): Promise<Value> {
    return this.#inOrder.add(() => this.#api.once(`/fs/${action}`, json));
  }

  #ask<Value>(action: string, json: object): Promise<Value> {
    return this.#inOrder.add(() => this.#api.json("POST", `/fs/${action}`, { json }));
  }

  async #items<Item>(action: string, json: object): Promise<Item[]> {
    return (await this.#ask<{ items: Item[] }>(action, json)).items;
  }
}
