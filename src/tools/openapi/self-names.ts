// From OpenAPI 3.1 on, a schema may name itself by `$id` or `$anchor`, and a document by `$self`.
// These names are only looked up, never read from, so they cannot lead out of the document.
import { valueAt } from "../json-pointer.ts";
import type { Fields } from "./options.ts";
import type { Source } from "./read-document.ts";

const resolve = (name: unknown, base: string): string | undefined =>
  typeof name === "string" && URL.canParse(name, base) ? new URL(name, base).href.replace(/#$/, "") : undefined;

export class SelfNames {
  /** For each object, the address that the names around it are relative to. */
  readonly #bases = new Map<unknown, string>();
  readonly #named = new Map<string | undefined, unknown>();

  constructor(sources: Source[]) {
    for (const { url, value } of sources) {
      this.#bases.set(value, url.href);
      this.#named.set(url.href, value);
    }
    // A map's iterator also visits what is added on the way.
    for (const [value, outer] of this.#bases) {
      const fields: Fields = Object(value);
      const own = resolve(fields.$id ?? fields.$self, outer);
      const base = own ?? outer;
      this.#bases.set(value, base);
      if (own) this.#named.set(own, value);
      if (typeof fields.$anchor === "string") this.#named.set(resolve(`#${fields.$anchor}`, base), value);
      for (const item of Object.values(fields))
        if (typeof item === "object" && !this.#bases.has(item)) this.#bases.set(item, base);
    }
  }

  /** What the `$ref` of this object names. */
  targetOf(holder: Fields): unknown {
    const address = resolve(holder.$ref, this.#bases.get(holder) ?? "");
    if (!address) return undefined;
    const [resource, fragment = ""] = address.split("#");
    return this.#named.get(address) ?? valueAt(this.#named.get(resource), fragment);
  }
}
