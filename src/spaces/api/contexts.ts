// A space's named contexts. Each has a kernel of its own, and so its own variables.
import { posix } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import {
  type ContextOptions,
  contextName,
  contextOptions,
  type KernelLanguage,
  LANGUAGES,
} from "../../protocol/options.ts";
import { parse } from "../../protocol/parse.ts";
import type { Lifetime } from "../fleet/lifetime.ts";

export type ContextInfo = { name: string; language: KernelLanguage; cwd: string };

const MAX_CONTEXTS = 16;

const which = contextOptions.pick({ language: true });
type Which = Pick<ContextOptions, "language">;

/** Names the kernel that keeps these variables. */
export const kernelKey = (language: string, context?: string): string =>
  context === undefined ? language : `${language}:${context}`;

/** The context, which is made if it is new. */
export function useContext(
  known: Map<string, ContextInfo>,
  name: string,
  language: KernelLanguage,
  cwd = WORKSPACE,
): ContextInfo {
  const key = kernelKey(language, name);
  if (!known.has(key) && known.size >= MAX_CONTEXTS)
    throw new SpaceError("call_refused", `A space has at most ${MAX_CONTEXTS} contexts.`, "Use contexts.remove().");
  const context = known.get(key) ?? { name, language, cwd };
  known.set(key, context);
  return context;
}

export class Contexts {
  readonly #known: Map<string, ContextInfo>;
  readonly #lifetime: Lifetime;
  readonly #forget: (key: string) => void;

  /** @internal */
  constructor(known: Map<string, ContextInfo>, lifetime: Lifetime, forget: (key: string) => void) {
    this.#known = known;
    this.#lifetime = lifetime;
    this.#forget = forget;
  }

  /** Needed only to choose its folder, since a run makes the context that it names. */
  async create(name: string, options: ContextOptions = {}): Promise<ContextInfo> {
    if (this.#lifetime.failure) throw this.#lifetime.failure;
    const { language = "typescript", cwd = "." } = parse(contextOptions, options, "context options");
    const folder = posix.resolve(WORKSPACE, cwd);
    const context = useContext(this.#known, parse(contextName, name, "context name"), LANGUAGES[language], folder);
    if (context.cwd === folder) return { ...context };
    throw new SpaceError("invalid_options", `The context "${name}" exists, in ${context.cwd}. Remove it first.`);
  }

  async list(): Promise<ContextInfo[]> {
    return Array.from(this.#known.values(), (context) => ({ ...context }));
  }

  /** Ends its kernel, in every language unless one is given. False if there is no such context. */
  async reset(name: string, options: Which = {}): Promise<boolean> {
    return this.#end(this.#keysOf(name, options));
  }

  /** The same, and it leaves the list. */
  async remove(name: string, options: Which = {}): Promise<boolean> {
    const keys = this.#keysOf(name, options);
    for (const key of keys) this.#known.delete(key);
    return this.#end(keys);
  }

  #keysOf(name: string, options: Which): string[] {
    const { language } = parse(which, options, "context options");
    parse(contextName, name, "context name");
    const languages = language ? [LANGUAGES[language]] : ["typescript", "python"];
    return languages.map((each) => kernelKey(each, name)).filter((key) => this.#known.has(key));
  }

  async #end(keys: string[]): Promise<boolean> {
    for (const key of keys) this.#forget(key);
    await Promise.all(keys.map((key) => this.#lifetime.machine?.endKernels(key)));
    return keys.length > 0;
  }
}
