// Learns the type of a tool's results from the results themselves. It keeps no value, and no key that is data.
import { FieldNames, holdsMap } from "./declarations/field-names.ts";
import { type Leaf, type Members, Slot, toSchema } from "./declarations/slot.ts";
import type { JsonSchema } from "./tool.ts";

const MAX_DEPTH = 8;
const MAX_FIELDS = 128;
const MAX_SLOTS = 600;
/** How many items of a collection are looked at; after `MAX_VISITS` values of a result, only its first. */
const SAMPLE = 12;
const MAX_VISITS = 250;

export class ObservedType {
  readonly #names: FieldNames;
  readonly #root = new Slot();
  readonly #ancestors: object[] = [];
  #slots = 0;
  #visits = 0;
  #changed = false;
  #schema: JsonSchema | undefined;

  /** `publicText`, such as the tool's name and description, has words that are no secret when a key is made of them. */
  constructor(publicText = "") {
    this.#names = new FieldNames(publicText);
  }

  /** The same object until the type changes. */
  get schema(): JsonSchema | undefined {
    if (!this.#changed) return this.#schema;
    this.#changed = false;
    const schema = toSchema(this.#root);
    if (JSON.stringify(schema) !== JSON.stringify(this.#schema)) this.#schema = schema;
    return this.#schema;
  }

  /** Never throws. */
  add(value: unknown): void {
    this.#visits = 0;
    this.#see(this.#root, value);
  }

  #newSlot(): Slot {
    this.#changed = true;
    this.#slots++;
    return new Slot();
  }

  #leaf(slot: Slot, leaf: Leaf): void {
    if (slot.leaves.has(leaf)) return;
    slot.leaves.add(leaf);
    this.#changed = true;
  }

  #see(slot: Slot, value: unknown): void {
    this.#visits++;
    const type = typeof value;
    if (type === "string" || type === "number" || type === "boolean" || type === "bigint") this.#leaf(slot, type);
    else if (value === null || value === undefined) this.#leaf(slot, "null");
    else if (type !== "object" || !this.#mayEnter(slot, value)) this.#leaf(slot, "unknown");
    else {
      this.#ancestors.push(value);
      try {
        this.#enter(slot, value);
      } catch {
        this.#leaf(slot, "unknown"); // A getter or a proxy threw.
      }
      this.#ancestors.pop();
    }
  }

  #mayEnter(slot: Slot, value: object): boolean {
    const hasRoom = this.#slots < MAX_SLOTS || Boolean(slot.object ?? slot.list ?? slot.set ?? slot.map);
    return hasRoom && this.#ancestors.length < MAX_DEPTH && !this.#ancestors.includes(value);
  }

  /** Each value as the guest receives it. */
  #enter(slot: Slot, value: object): void {
    if (Array.isArray(value)) {
      slot.list ??= this.#newSlot();
      this.#sample(slot.list, value);
    } else if (value.constructor === Object && !("toJSON" in value)) this.#object(slot, value);
    else if (value instanceof Date) this.#leaf(slot, "date");
    else if (value instanceof Uint8Array || value instanceof ArrayBuffer) this.#leaf(slot, "bytes");
    else if (ArrayBuffer.isView(value)) this.#enter(slot, [0]);
    else if (value instanceof Set) {
      slot.set ??= this.#newSlot();
      this.#sample(slot.set, firstOf(value));
    } else if (value instanceof Map) {
      slot.map ??= [this.#newSlot(), this.#newSlot()];
      this.#sample(slot.map[0], firstOf(value.keys()));
      this.#sample(slot.map[1], firstOf(value.values()));
    } else if ("toJSON" in value) this.#leaf(slot, "unknown");
    else this.#object(slot, value instanceof Error ? { name: "", message: "" } : value);
  }

  /** Evenly spread, from the first item to the last. */
  #sample(slot: Slot, items: unknown[]): void {
    const count = Math.min(items.length, SAMPLE);
    for (let index = 0; index < count && (index === 0 || this.#visits < MAX_VISITS); index++)
      this.#see(slot, items[index && Math.floor((index * (items.length - 1)) / (count - 1))]);
  }

  #object(slot: Slot, value: object): void {
    // Listing a large map's keys takes milliseconds, and would teach nothing new.
    if (slot.object?.isWide) return;
    const object = value as Record<string, unknown>;
    const keys = Object.keys(object);
    const isFirst = !slot.object;
    slot.object ??= { fields: new Map(), required: 0 };
    const members = slot.object;
    const { fields } = members;
    this.#changed ||= isFirst;
    if (keys.length > MAX_FIELDS) {
      members.isWide = true;
      this.#forgetFields(members);
    } else if (!members.rest && keys.some((key) => !fields.has(key) && object[key] !== undefined)) {
      this.#learnFields(slot, members, object, isFirst);
    }
    let required = 0;
    let others = 0;
    for (const key of members.isWide ? keys.slice(0, SAMPLE) : keys) {
      const field = fields.get(key);
      if (!field && members.rest && ++others > (this.#visits < MAX_VISITS ? SAMPLE : 1)) continue;
      const item = object[key];
      const target = field ?? members.rest;
      if (item === undefined || !target) continue;
      if (field && !field.optional) required++;
      this.#see(target, item);
    }
    if (required === members.required) return;
    for (const [name, field] of fields) field.optional ||= !Object.hasOwn(object, name) || object[name] === undefined;
    members.required = required;
    this.#changed = true;
  }

  #learnFields(slot: Slot, members: Members, object: Record<string, unknown>, isFirst: boolean): void {
    const { fields } = members;
    const keys = Object.keys(object).filter((key) => object[key] !== undefined);
    const names = slot.holdsMap ? new Set<string>() : this.#names.of(object, keys);
    // Unfamiliar keys that all differ from those of the last time are data, and so were those.
    const isFamiliar = fields.size === 0 || keys.some((key) => fields.has(key) || this.#names.isKnown(key));
    if (names.size === 0 || !isFamiliar) this.#forgetFields(members);
    for (const key of keys.filter((key) => !fields.has(key))) {
      if (!isFamiliar || !names.has(key) || fields.size >= MAX_FIELDS || this.#slots >= 2 * MAX_SLOTS) {
        members.rest ??= this.#newSlot();
        continue;
      }
      fields.set(key, Object.assign(this.#newSlot(), { optional: !isFirst, holdsMap: holdsMap(key) }));
      if (isFirst) members.required++;
    }
  }

  #forgetFields(members: Members): void {
    members.fields.clear();
    members.required = 0;
    members.rest = this.#newSlot();
  }
}

function firstOf(items: Iterable<unknown>): unknown[] {
  const first: unknown[] = [];
  for (const item of items) if (first.push(item) === SAMPLE) break;
  return first;
}
