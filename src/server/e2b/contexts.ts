// A sandbox's code contexts: the space's own, with the ids, names of languages and counts that a notebook has.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import type { Space } from "../../spaces/space.ts";
import { absolute, HOME, inSpace } from "./paths.ts";

const ALIASES: Record<string, string> = { js: "javascript", ts: "typescript" };

export const languageSchema = z
  .string()
  .toLowerCase()
  .transform((name) => (Object.hasOwn(ALIASES, name) ? ALIASES[name] : name))
  .pipe(z.enum(["python", "javascript", "typescript", "bash"]));

type Language = z.output<typeof languageSchema>;

/** `kernel` names the space's context. Bash has none, and a default context uses the kernel that was kept warm. */
export type Context = { id: string; language: Language; cwd: string; kernel?: string; executions: number };

const all = new WeakMap<Space, Contexts>();

export class Contexts {
  readonly #space: Space;
  readonly #known = new Map<string, Context>();

  static of(space: Space): Contexts {
    const contexts = all.get(space) ?? new Contexts(space);
    all.set(space, contexts);
    return contexts;
  }

  private constructor(space: Space) {
    this.#space = space;
    for (const language of ["python", "javascript", "bash"] as const)
      this.#known.set(language, { id: language, language, cwd: HOME, executions: 0 });
  }

  list(): Context[] {
    return [...this.#known.values()];
  }

  defaultFor(language: Language = "python"): Context {
    return this.find(language === "typescript" ? "javascript" : language);
  }

  find(id: string): Context {
    const found = this.#known.get(id);
    if (found) return found;
    throw new SpaceError("not_found", "No context has this id. See listCodeContexts() for those that do.");
  }

  async create(language: Language = "python", cwd?: string): Promise<Context> {
    const id = randomUUID();
    // One for bash never starts its kernel, but like any other it keeps the space, and so this list, in memory.
    await this.#space.contexts.create(id, { language: language === "bash" ? undefined : language, cwd: inSpace(cwd) });
    const context = { id, language, cwd: absolute(cwd), kernel: language === "bash" ? undefined : id, executions: 0 };
    this.#known.set(id, context);
    return context;
  }

  /** The space's own kernel cannot be reset, so a default context moves to a named one. */
  async restart(id: string): Promise<void> {
    const context = this.find(id);
    context.executions = 0;
    if (context.language !== "bash") context.kernel = id;
    await this.#space.contexts.reset(id);
  }

  /** A default context comes back empty. */
  async remove(id: string): Promise<void> {
    if (this.find(id).language === id) return this.restart(id);
    this.#known.delete(id);
    await this.#space.contexts.remove(id);
  }
}
