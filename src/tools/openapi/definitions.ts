// The schemas that a document's tools use, as a graph. Each is converted once, so loading takes linear time; a tool's
// own schema, with the `$defs` that it reaches, is put together when it is asked for.

import { messageOf } from "../../protocol/errors.ts";
import { isRecord } from "../../protocol/record.ts";
import { decodeKey } from "../json-pointer.ts";
import type { JsonSchema } from "../tool.ts";
import { familyOf } from "./composition.ts";
import { type Converter, convertSchema, type Position } from "./convert-schema.ts";
import { type Document, entriesOf, type Part, partOf } from "./document.ts";
import type { Side } from "./keywords.ts";
import { UniqueNames } from "./names.ts";
import type { Fields } from "./options.ts";

const MAX_DEPTH = 100;
// An object that a YAML alias or a program put in several places is copied only while it has this few schemas.
const MAX_COPIED = 30;

export type Definition = {
  part: Part;
  /** Holds every named schema of its side under `$defs`, once they have settled. */
  whole: JsonSchema;
  /** Set once something refers to it. */
  name?: string;
  schema: JsonSchema;
  uses: Set<Definition>;
  /** Those of `uses` that apply to the same value. */
  usesInPlace: Set<Definition>;
  users: Set<Definition>;
  /** Why it, or something that it reaches, cannot be converted. */
  fault?: string;
};

export class Definitions {
  readonly #document: Document;
  readonly #side: Side;
  /** By the document's own object. */
  readonly #all = new Map<unknown, Definition>();
  readonly #components = new Map<unknown, string>();
  readonly #names = new UniqueNames();
  readonly #parents = new Map<unknown, { base: Part; family: Set<Fields> }>();
  readonly #sizes = new Map<unknown, number>();
  readonly #whole = { $defs: Object.create(null) as JsonSchema };
  #converted = 0;

  constructor(document: Document, side: Side) {
    this.#document = document;
    this.#side = side;
    const { root, version } = document;
    const schemas = version === "2.0" ? partOf(root, "definitions") : partOf(partOf(root, "components"), "schemas");
    for (const [name, { value }] of entriesOf(schemas))
      if (isRecord(value)) this.#components.set(value, this.#claim(name));
  }

  /** Its `schema` and `fault` are known after `settle`. */
  add(part: Part): Definition {
    const known = this.#all.get(part.value);
    if (known) return known;
    const definition: Definition = {
      part,
      whole: this.#whole,
      schema: {},
      uses: new Set(),
      usesInPlace: new Set(),
      users: new Set(),
    };
    this.#all.set(part.value, definition);
    return definition;
  }

  /** Converts all that was added and all that it reaches. Iterators here also visit what is added on the way. */
  settle(): void {
    for (const definition of this.#all.values()) {
      try {
        const schema = this.#convert(definition.part, { depth: 0, isInPlace: true }, this.#converterFor(definition));
        definition.schema = typeof schema === "object" ? schema : schema ? {} : { not: {} };
      } catch (error) {
        definition.fault = messageOf(error);
      }
    }
    for (const { name, schema } of this.#all.values()) if (name) this.#whole.$defs[name] = schema;
    this.#refuseCircles();
    const faulty = new Set([...this.#all.values()].filter(({ fault }) => fault));
    for (const { fault, users } of faulty) {
      for (const user of users) {
        user.fault ??= fault;
        faulty.add(user);
      }
    }
  }

  /** A schema that is itself with no field or item between would send a validator round for ever. */
  #refuseCircles(): void {
    const sound = new Set([...this.#all.values()].filter(({ usesInPlace }) => usesInPlace.size === 0));
    for (const definition of sound) {
      for (const user of definition.users)
        if (user.usesInPlace.delete(definition) && !user.usesInPlace.size) sound.add(user);
    }
    for (const definition of this.#all.values()) {
      if (!sound.has(definition)) definition.fault ??= `the schema at ${definition.part.at} is defined only by itself`;
    }
  }

  #claim(name: string): string {
    return this.#names.claim(name.replace(/[^\p{L}\p{N}_.-]+/gu, "_") || "Schema");
  }

  #converterFor(owner: Definition): Converter {
    const converter: Converter = {
      document: this.#document,
      side: this.#side,
      child: (part, position) =>
        this.#components.has(part.value) || (this.#sizes.get(part.value) ?? 0) > MAX_COPIED
          ? { $ref: converter.refer(part, position) }
          : this.#convert(part, position, converter),
      refer: (part, { isInPlace, whole }) => {
        const target = this.add(whole ? this.#inherited(part, whole) : part);
        const last = /([^/#]*?)(\.\w+#|#)?$/.exec(target.part.at.slice(-200))?.[1] ?? "";
        target.name ??= this.#components.get(target.part.value) ?? this.#claim(decodeKey(last));
        target.users.add(owner);
        owner.uses.add(target);
        if (isInPlace) owner.usesInPlace.add(target);
        return `#/$defs/${target.name}`;
      },
    };
    return converter;
  }

  /** What `allOf` takes from a parent that lists its own children: all but that list, which would be a circle. */
  #inherited(part: Part, heir: Fields): Part {
    if (!isRecord(part.value)) return part;
    const { oneOf, anyOf, ...value } = part.value;
    const parent = this.#parents.get(part.value) ?? {
      base: { value, at: `${part.at}Base` },
      family: familyOf(this.#document, part.value),
    };
    this.#parents.set(part.value, parent);
    return parent.family.has(heir) ? parent.base : part;
  }

  #convert({ value, at }: Part, position: Position, converter: Converter): JsonSchema | boolean {
    if (value == null || typeof value === "boolean") return value ?? {};
    if (!isRecord(value)) throw new Error(`${at} must be a schema`);
    if (position.depth > MAX_DEPTH) throw new Error(`${at.slice(0, 200)}… nests schemas over ${MAX_DEPTH} deep`);
    const before = this.#converted++;
    this.#sizes.set(value, Infinity); // Met again before it is done, it holds itself.
    const schema = convertSchema({ value, at }, position, converter);
    this.#sizes.set(value, this.#converted - before);
    return schema;
  }
}
