// A space holds only placeholders. One becomes its value on the way to a named tool or host, and back again after.
import { randomBytes } from "node:crypto";
import { type Leaf, mapLeaves } from "../../protocol/map-leaves.ts";
import type { SecretOptions } from "../../protocol/policy.ts";
import { Masker } from "./masker.ts";

export type Secret = { name: string; value: string; placeholder: string; tools: string[]; hosts: string[] };

/** A shorter piece of base64 would turn up by chance. */
const MIN_ENCODED_LENGTH = 8;

/** The characters that depend on the value alone, wherever in a longer text it began. */
function base64Forms(value: string): string[] {
  const bytes = Buffer.from(value);
  const cores = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString("base64")
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  return [bytes.toString("base64"), ...cores]
    .flatMap((form) => [form, form.replaceAll("+", "-").replaceAll("/", "_")])
    .filter(({ length }) => length >= MIN_ENCODED_LENGTH);
}

const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
const unicodeEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const HTML = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };

/** As JavaScript, Python (which leaves a slash), RFC 3986, a form and .NET (in lower case) write it. */
function percentForms(value: string): string[] {
  const loose = encodeURIComponent(Buffer.from(value).toString());
  const strict = loose.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const inForm = new URLSearchParams({ value }).toString().slice("value=".length);
  const lowered = inForm.replace(/%../g, (escaped) => escaped.toLowerCase());
  return [loose, strict.replaceAll("%2F", "/"), strict, strict.replaceAll("%20", "+"), inForm, lowered];
}

/** The ways in which servers and libraries commonly write a value back. */
function formsOf(value: string): string[] {
  const json = inJson(value);
  const html = value.replace(/[&<>"']/g, (character) => HTML[character as keyof typeof HTML]);
  const url = Object.assign(new URL("http://host"), { search: `?${value}`, pathname: `/_${value}`, password: value });
  return [
    value,
    // A key that was read from a file often has a newline that its echo lacks.
    value.trim(),
    json,
    json.replaceAll("/", "\\/"),
    json.replace(/[^ -~]/g, unicodeEscape),
    json.replace(/[&<>]/g, unicodeEscape),
    html,
    html.replaceAll("&#39;", "&#x27;"),
    ...percentForms(value),
    url.search.slice(1),
    url.pathname.slice(2),
    url.password,
    // A schema may change its case, which would leave little to guess.
    value.toLowerCase(),
    value.toUpperCase(),
    ...base64Forms(value),
  ].filter(({ length }) => length >= 4);
}

/** Applies one replacement to text, and to the same text as bytes. */
class Swap {
  readonly text: Masker;
  /** For bytes that were read as Latin-1. */
  readonly bytes: Masker;

  constructor(pairs: [from: string, to: string][]) {
    this.text = new Masker(new Map(pairs));
    this.bytes = new Masker(new Map(pairs.map(([from, to]) => [asBytes(from), asBytes(to)])));
  }

  in(value: unknown): unknown {
    return mapLeaves(value, this.#leaf);
  }

  readonly #leaf = (leaf: Leaf): unknown => {
    if (typeof leaf === "string") return this.text.mask(leaf);
    if (leaf instanceof Date) return leaf;
    if (!(leaf instanceof Uint8Array)) return this.text.finds(String(leaf)) ? this.text.mask(String(leaf)) : leaf;
    const text = Buffer.from(leaf.buffer, leaf.byteOffset, leaf.length).toString("latin1");
    return this.bytes.finds(text) ? new Uint8Array(Buffer.from(this.bytes.mask(text), "latin1")) : leaf;
  };
}

export type { Swap };

/** From the placeholders of these secrets to their values. */
export const unmasking = (secrets: readonly Secret[]): Swap =>
  new Swap(secrets.map(({ placeholder, value }) => [placeholder, value]));

export class Secrets {
  readonly all: readonly Secret[];
  /** From every form of every value to its placeholder. */
  readonly masking: Swap;
  readonly #inJson: Masker;

  /** `placeholders` are those that it had before, which files may hold. */
  constructor(options: SecretOptions, placeholders: Record<string, string> = {}) {
    this.all = Object.entries(options).map(([name, { value, tools = [], hosts = [] }]) => ({
      name,
      value,
      tools,
      hosts,
      // Random, so that no data that a program passes along can hold one.
      placeholder:
        new Map(Object.entries(placeholders)).get(name) ?? `placeholder_${name}_${randomBytes(8).toString("hex")}`,
    }));
    const pairs = this.all.flatMap(({ value, placeholder }) =>
      formsOf(value).map((form): [string, string] => [form, placeholder]),
    );
    // A placeholder stays whole, even where a short value happens to be part of it.
    const kept = this.all.map(({ placeholder }): [string, string] => [placeholder, placeholder]);
    this.masking = new Swap([...pairs, ...kept]);
    this.#inJson = new Masker(new Map(pairs.map(([form]) => [inJson(form), ""])));
  }

  /** The variables that the guest gets. */
  get env(): Record<string, string> {
    return Object.fromEntries(this.all.map(({ name, placeholder }) => [name, placeholder]));
  }

  /** Whether a value with this JSON needs masking. Much quicker than a walk over it. */
  areIn(json: string): boolean {
    return this.#inJson.finds(json);
  }
}
