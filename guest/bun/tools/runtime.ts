// Tools as globals, and the helpers that the host's rewrite calls (src/rewrite/tool-calls.ts).
import { RUNTIME } from "../../../src/protocol/layout.ts";
import type { ToolNames } from "../../../src/protocol/messages.ts";
import type { Client } from "./client.ts";
import { ToolPromise } from "./promises.ts";

type Callable = (...args: unknown[]) => unknown;

/** `ids.map(getUser)` also passes an index and the array, which are no arguments of the tool. */
function withoutArrayExtras(args: unknown[]): unknown[] {
  const [item, index, array] = args;
  const fromArray = args.length === 3 && Array.isArray(array) && typeof index === "number" && array[index] === item;
  return fromArray ? [item] : args;
}

export function defineGlobal(name: string, value: unknown): void {
  Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

/** A value for a place in the code that does not expect promises. Anything but a tool's promise passes through. */
function force(value: unknown): unknown {
  if (value instanceof ToolPromise) return value.force();
  if (typeof value === "function") return (...args: unknown[]) => force(value(...args));
  if (!Array.isArray(value)) return value;
  value.forEach((item, index) => {
    if (item instanceof ToolPromise || Array.isArray(item)) value[index] = force(item);
  });
  return value;
}

export class ToolRuntime {
  /** What the module `tools` exports. */
  readonly exports: Record<string, unknown> = Object.create(null);
  readonly #client: Client;
  readonly #names = new WeakMap<object, string>();

  constructor(client: Client, helpers: object = {}) {
    this.#client = client;
    const all = this.#namespace("", this.exports);
    this.exports.default = all;
    defineGlobal("tools", all);
    defineGlobal(RUNTIME, { ...helpers, force, start: this.#start, via: this.#via });
  }

  define({ functions, namespaces, aliases }: ToolNames): void {
    const publish = (name: string, value: unknown): void => {
      this.exports[name] = value;
      defineGlobal(name, value);
    };
    for (const name of functions) publish(name, this.#tool(name));
    for (const name of namespaces) publish(name, this.#namespace(`${name}.`, {}));
    for (const [alias, name] of Object.entries(aliases)) {
      this.exports[alias] ??= this.exports[name];
      if (!(alias in globalThis)) defineGlobal(alias, this.exports[name]);
    }
  }

  #tool(name: string): Callable {
    const client = this.#client;
    const tool = { [name]: (...args: unknown[]) => client.wait(client.call(name, withoutArrayExtras(args))) }[
      name
    ] as Callable;
    this.#names.set(tool, name);
    return tool;
  }

  /** Any member is a tool; the host answers an unknown one with the nearest names. */
  #namespace(prefix: string, known: Record<string, unknown>): object {
    const isProbe = (key: string): boolean => key === "then" || key === "toJSON" || key === "__esModule";
    return new Proxy(known, {
      get: (_, key) =>
        typeof key === "symbol" || Object.hasOwn(known, key) || isProbe(key)
          ? Reflect.get(known, key)
          : this.#tool(prefix + key),
      ownKeys: () => Object.keys(known).filter((key) => key !== "default"),
    });
  }

  /** A tool in the form that gives a promise. Anything else passes through. */
  readonly #start = (callee: unknown, place: string): unknown => {
    const name = this.#names.get(callee as object);
    if (name === undefined) return callee;
    const client = this.#client;
    return (...args: unknown[]) => new ToolPromise(client, client.call(name, withoutArrayExtras(args)), place);
  };

  /** The same for a member of `owner`, which stays the `this` of a method that is no tool. */
  readonly #via = (owner: Record<PropertyKey, unknown>, place: string): object => {
    const get = (_: object, key: PropertyKey): unknown => {
      const member = owner[key];
      return typeof member === "function" && !this.#names.has(member) ? member.bind(owner) : this.#start(member, place);
    };
    return new Proxy({}, { get });
  };
}
