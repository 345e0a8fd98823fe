// A document with the files that it may refer to, and the one place where a `$ref` is looked up.

import { pathToFileURL } from "node:url";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { isRecord } from "../../protocol/record.ts";
import { fieldOf, pointerTo, valueAt } from "../json-pointer.ts";
import { type Fields, isWeb, type OpenApiOptions } from "./options.ts";
import { describeLocation, type Reader, readSource, type Source } from "./read-document.ts";
import { SelfNames } from "./self-names.ts";

const MAX_FILES = 5000;
const MAX_HOPS = 32;

/** A part of a document, and its JSON pointer for messages. */
export type Part<Value = unknown> = { value: Value; at: string };

export const partOf = ({ value, at }: Part, key: string | number): Part => ({
  value: fieldOf(value, key),
  at: pointerTo(at, key),
});

export function entriesOf(part: Part): [key: string, part: Part][] {
  if (typeof (part.value ?? {}) !== "object") throw new Error(`${part.at} must be an object or a list`);
  return Object.keys(part.value ?? {}).map((key) => [key, partOf(part, key)]);
}

export class Document {
  readonly name: string;
  readonly root: Part<Fields>;
  readonly version: "2.0" | "3.0" | "3.1";
  readonly #main: Source;
  /** By address: each file that was read, or why it was not. */
  readonly #files = new Map<string, Source | Error>();
  readonly #sources = new WeakMap<object, Source>();
  #selfNames: SelfNames | undefined;

  private constructor(name: string, main: Source) {
    const stated = String(fieldOf(main.value, "openapi") ?? fieldOf(main.value, "swagger"));
    if (!isRecord(main.value) || !/^(2(\.0|$)|3(\.\d|$))/.test(stated)) {
      const problem = '#/openapi must be a version from 3.0 on, such as "3.1.0", or #/swagger must be "2.0"';
      throw new SpaceError("invalid_config", `Invalid OpenAPI document ${name}: ${problem}.`);
    }
    this.name = name;
    this.root = { value: main.value, at: "#" };
    this.version = stated.startsWith("2") ? "2.0" : /^3(\.0|$)/.test(stated) ? "3.0" : "3.1";
    this.#main = main;
    this.#files.set(main.url.href, main);
  }

  static async open({ spec, allowExternalRefs }: OpenApiOptions, reader: Reader): Promise<Document> {
    const document =
      spec instanceof URL
        ? new Document(describeLocation(spec), await readSource(spec, reader))
        : new Document("(given as an object)", { url: pathToFileURL("./"), value: spec });
    if (allowExternalRefs) await document.#readReferredFiles(reader);
    return document;
  }

  /** The address of the file that holds this object. */
  urlOf(holder: object): URL {
    return this.#sourceOf(holder).url;
  }

  /** What the `$ref` of this object points at. */
  lookUp(holder: Part<Fields>): Part {
    try {
      return this.#byAddress(holder);
    } catch (error) {
      this.#selfNames ??= new SelfNames(
        [...this.#files.values()].flatMap((file) => (file instanceof Error ? [] : file)),
      );
      const value = this.#selfNames.targetOf(holder.value);
      if (value === undefined) throw error;
      return { value, at: String(holder.value.$ref) };
    }
  }

  #byAddress({ value, at }: Part<Fields>): Part {
    const ref = String(value.$ref);
    const refuse = (problem: string): Error => new Error(`the $ref "${ref.slice(0, 200)}" at ${at} ${problem}`);
    const [path = "", pointer = ""] = ref.split("#");
    const url = path && this.#addressOf(value);
    if (url === undefined) throw refuse("is neither an HTTP address nor, in a local document, a file");
    const source = url ? this.#files.get(url.href) : this.#sourceOf(value);
    if (!source) throw refuse("is outside the document. If you trust the document, set allowExternalRefs: true");
    if (source instanceof Error) throw refuse(`cannot be followed. ${messageOf(source).replace(/\.$/, "")}`);
    const target = valueAt(source.value, pointer);
    if (target === undefined) throw refuse("points at nothing");
    return { value: target, at: `${source === this.#main ? "" : describeLocation(source.url)}#${pointer}` };
  }

  /** The object itself, or the one at the end of its `$ref`s. */
  follow(start: Part): Part<Fields> {
    let { value, at } = start;
    for (let hops = 0; hops < MAX_HOPS; hops++) {
      if (!isRecord(value)) throw new Error(`${at} must be an object`);
      if (typeof value.$ref !== "string") return { value, at };
      ({ value, at } = this.lookUp({ value, at }));
    }
    throw new Error(`the $ref at ${start.at} goes round in a circle`);
  }

  #sourceOf(holder: object): Source {
    return this.#sources.get(holder) ?? this.#main;
  }

  /** Even with permission, what came from the network never names a host file. */
  #addressOf(holder: Fields): URL | undefined {
    const [path = ""] = String(holder.$ref).split("#");
    const base = this.urlOf(holder);
    const url = URL.canParse(path, base.href) ? new URL(path, base) : undefined;
    return url && (isWeb(url) || (url.protocol === "file:" && !isWeb(base))) ? url : undefined;
  }

  async #readReferredFiles(reader: Reader): Promise<void> {
    // A map's iterator also visits what is added on the way, so this walk needs no stack.
    const found = new Map<unknown, Source>([[this.#main.value, this.#main]]);
    for (const [value, source] of found) {
      if (typeof value !== "object" || value === null) continue;
      this.#sources.set(value, source);
      for (const item of Object.values(value)) if (typeof item === "object") found.set(item, source);
      const url = isRecord(value) && typeof value.$ref === "string" && value.$ref[0] !== "#" && this.#addressOf(value);
      if (!url || this.#files.has(url.href)) continue;
      const file =
        this.#files.size < MAX_FILES
          ? await readSource(url, reader).catch((error: Error) => error)
          : new Error(`A document may have ${MAX_FILES} files`);
      // A load that was cut short must fail, so that the next one tries again.
      if (file instanceof Error && reader.signal.aborted) throw file;
      this.#files.set(url.href, file);
      if (!(file instanceof Error)) found.set(file.value, file);
    }
  }
}
