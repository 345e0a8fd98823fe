// Tools as globals, and the helpers that the host's rewrite calls (src/rewrite/tool-calls.ts).
import { type Demand, RUNTIME } from "../../../src/protocol/layout.ts";
import type { ToolNames } from "../../../src/protocol/messages.ts";
import { type Client, ToolError } from "./client.ts";
import { mapPromises, settle, ToolPromise } from "./promises.ts";

type Callable = (...args: unknown[]) => unknown;

/** `ids.map(getUser)` also passes an index and the array, which are no arguments of the tool. */
function withoutArrayExtras(args: unknown[]): unknown[] {
  const [item, index, array] = args;
  const looksSo = args.length === 3 && Array.isArray(array) && typeof index === "number" && array[index] === item;
  return looksSo && /^ +at \w+ \((?:native|unknown)/m.test(new Error().stack?.split("\n", 7).join("\n") ?? "")
    ? [item]
    : args;
}

export function defineGlobal(name: string, value: unknown): void {
  Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

/** A value for a place in the code that does not expect promises. Anything but a tool's promise passes through. */
function force(value: unknown): unknown {
  if (typeof value === "function") return (...args: unknown[]) => force(value(...args));
  return mapPromises(value, (promise) => promise.force());
}

/** Lets `.then` follow a call that blocked. */
function chain(value: unknown): unknown {
  const { then, catch: onError, finally: atEnd } = Object(value);
  return then || onError || atEnd ? value : Promise.resolve(value);
}

export class ToolRuntime {
  /** What the module `tools` exports. */
  readonly exports: Record<string, unknown> = Object.create(null);
  readonly #client: Client;
  /** The file whose code is calling a function and expects a promise from it. */
  #asking = 0;
  readonly #tools = new WeakMap<object, { name: string; origin: string | undefined }>();
  readonly #namespaces = new WeakMap<object, string>();

  constructor(client: Client, helpers: object = {}) {
    this.#client = client;
    const all = this.#namespace("", this.exports);
    this.exports.default = all;
    this.exports.ToolError = ToolError;
    defineGlobal("ToolError", ToolError);
    defineGlobal("tools", all);
    const speakFor = (origin: string): unknown => Object.assign(client, { skill: origin });
    const toolsFor = (_: "tools", origin: string): object => this.#toolsFor(origin);
    defineGlobal(RUNTIME, { ...helpers, force, chain, start: this.#start, via: this.#via, speakFor, toolsFor });
  }

  define({ functions, namespaces, aliases }: ToolNames): void {
    const publish = (name: string, value: unknown): void => {
      this.exports[name] = value;
      defineGlobal(name, value);
    };
    // A warm kernel has the built-ins already.
    for (const name of functions) if (!(name in this.exports)) publish(name, this.#tool(name));
    for (const name of namespaces) publish(name, this.#namespace(`${name}.`, {}));
    for (const [alias, name] of Object.entries(aliases)) {
      this.exports[alias] ??= this.exports[name];
      if (!(alias in globalThis)) defineGlobal(alias, this.exports[name]);
    }
  }

  /** The module `tools` as an older skill has it (src/rewrite/skill-module.ts). Members are made when asked for. */
  #toolsFor(origin: string): object {
    const own = (value: unknown): unknown => {
      const [tool, prefix] = [this.#tools.get(value as object), this.#namespaces.get(value as object)];
      if (tool) return this.#tool(tool.name, origin);
      return prefix === undefined ? value : prefix === "" ? all : this.#namespace(prefix, {}, origin);
    };
    const all: object = new Proxy(this.exports.default as object, {
      get: (tools, key) => own(Reflect.get(tools, key)),
    });
    return all;
  }

  #tool(name: string, origin?: string): Callable {
    const client = this.#client;
    const tool = (...args: unknown[]): unknown => {
      try {
        return client.wait(client.call(name, withoutArrayExtras(args), origin));
      } catch (error) {
        // So that Bun shows the caller's line, and not ours.
        Error.captureStackTrace(error as object, tool);
        throw error;
      }
    };
    Object.defineProperty(tool, "name", { value: name });
    this.#tools.set(tool, { name, origin });
    return tool;
  }

  /** Any member is a tool; the host answers an unknown one with the nearest names. */
  #namespace(prefix: string, known: Record<string, unknown>, origin?: string): object {
    const client = this.#client;
    const ask = (): string[] => client.wait(client.ask({ type: "names", namespace: prefix.slice(0, -1) })) as string[];
    // The host knows what the policy allows and what a source has now, so they are asked for once in each run that lists them.
    let listed: { run: string | undefined; names: string[] } | undefined;
    const members = (): string[] => {
      if (!listed || listed.run !== client.run) listed = { run: client.run, names: ask() };
      return listed.names;
    };
    const describe = (): string => `[${prefix.slice(0, -1) || "tools"}: ${members().join(", ")}]`;
    // What the language itself asks of any object is no tool.
    const ordinary = new Map<PropertyKey, unknown>([
      ["then", undefined],
      ["__esModule", undefined],
      ["toJSON", describe],
      [Symbol.toPrimitive, describe],
    ]);
    Object.defineProperty(known, Bun.inspect.custom, { value: describe, configurable: true });
    const namespace = new Proxy(known, {
      get: (_, key) => {
        if (ordinary.has(key)) return ordinary.get(key);
        return typeof key === "symbol" || Object.hasOwn(known, key)
          ? Reflect.get(known, key)
          : this.#tool(prefix + key, origin);
      },
      ownKeys: members,
      has: (_, key) => members().includes(key as string),
      getOwnPropertyDescriptor: (_, key) =>
        members().includes(key as string)
          ? {
              value: known[key as string] ?? this.#tool(prefix + String(key), origin),
              enumerable: true,
              configurable: true,
              writable: true,
            }
          : undefined,
    });
    this.#namespaces.set(namespace, prefix);
    return namespace;
  }

  /**
   * A tool in the form that gives a promise, or a function in the form whose returned calls do. With "if asked",
   * that is only so while a caller in the same `file` has asked.
   */
  readonly #start = (callee: unknown, place: string, file: number, demand: Demand): unknown => {
    if (typeof callee !== "function" || (demand === "if asked" && this.#asking !== file)) return callee;
    const tool = this.#tools.get(callee);
    const client = this.#client;
    if (tool)
      return (...args: unknown[]) => {
        const pending = client.call(tool.name, withoutArrayExtras(args), tool.origin);
        // A promise that cannot be forgotten need not be watched, and a plain one costs half as much.
        if (demand !== "awaited") return new ToolPromise(client, pending, place);
        return new Promise((resolve, reject) =>
          client.whenAnswered(pending, () => settle(pending, place, resolve, reject)),
        );
      };
    const runtime = this;
    return function (this: unknown, ...args: unknown[]) {
      const before = runtime.#asking;
      runtime.#asking = file;
      try {
        return callee.apply(this, args);
      } finally {
        runtime.#asking = before;
      }
    };
  };

  /** The same for a member of `owner`, which stays the `this` of a method. */
  readonly #via = (
    owner: Record<PropertyKey, unknown> | undefined,
    place: string,
    file: number,
    demand: Demand,
  ): unknown => {
    const get = (_: object, key: PropertyKey): unknown => {
      const member = this.#start(owner?.[key], place, file, demand);
      return typeof member === "function" ? member.bind(owner) : member;
    };
    return owner === undefined || owner === null ? owner : new Proxy({}, { get });
  };
}
