import type { z } from "zod";
import { type Backend, type Check, failedCheck } from "../backends/backend.ts";
import { BubblewrapBackend } from "../backends/bubblewrap/backend.ts";
import { Secrets } from "../gate/secrets.ts";
import { Shield } from "../gate/shield.ts";
import { SpaceError } from "../protocol/errors.ts";
import { resolveLimits, type SpacesOptions, spaceOptions, spacesOptions } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { Skills } from "../skills/skills.ts";
import { Catalog } from "../tools/catalog.ts";
import type { Embed } from "../tools/search/search-index.ts";
import type { Tools } from "../tools/tool.ts";
import { refuseMisspelt } from "../tools/tool-rules.ts";
import { startupPart } from "./environment.ts";
import { Pool } from "./pool.ts";
import { Space } from "./space.ts";

export type SpaceOptions = Omit<z.input<typeof spaceOptions>, "tools" | "embed"> & { tools?: Tools; embed?: Embed };

export type Status = { available: boolean; backend: string; checks: Check[] };

const DEFAULT_POOL = 2;
const DEFAULT_MAX_SPACES = 2000;

/** Makes spaces on one backend, from a pool that it keeps warm. */
export class Spaces {
  readonly #backend: Backend;
  readonly #pool: Pool;
  readonly #maxSpaces: number;
  readonly #spaces = new Map<string, Space>();
  readonly #starting = new Set<Promise<unknown>>();
  #isClosed = false;

  constructor(options: SpacesOptions = {}) {
    const { pool = DEFAULT_POOL, python, maxSpaces = DEFAULT_MAX_SPACES } = parse(spacesOptions, options, "options");
    this.#backend = new BubblewrapBackend(python);
    this.#pool = new Pool(pool);
    this.#maxSpaces = maxSpaces;
    if (pool > 0) setImmediate(() => void this.#prime()).unref();
  }

  async create(options: SpaceOptions = {}): Promise<Space> {
    this.#requireOpen();
    if (this.#spaces.size + this.#starting.size >= this.#maxSpaces) {
      throw new SpaceError(
        "too_many_spaces",
        `${this.#maxSpaces} spaces are open. Close those that are done, or raise maxSpaces.`,
      );
    }
    const starting = this.#start(options);
    this.#starting.add(starting);
    try {
      return await starting;
    } finally {
      this.#starting.delete(starting);
    }
  }

  async get(id: string): Promise<Space> {
    const space = this.#spaces.get(id);
    if (space) return space;
    throw new SpaceError("space_not_found", `No open space has the id "${id}". See list() for those that do.`);
  }

  /** The open spaces that have all of the given metadata. */
  async list({ metadata = {} }: { metadata?: Record<string, string> } = {}): Promise<Space[]> {
    const wanted = Object.entries(metadata);
    return [...this.#spaces.values()].filter((space) => wanted.every(([key, value]) => space.metadata[key] === value));
  }

  async stats(): Promise<{ spaces: number; warm: number }> {
    return { spaces: this.#spaces.size, warm: this.#pool.warm };
  }

  /** What works on this machine. It starts a real space, since nothing less proves that one can start. */
  async status(): Promise<Status> {
    const [found, isolation] = await Promise.all([this.#backend.checks(), this.#tryASpace()]);
    return { available: isolation.ok, backend: this.#backend.name, checks: [isolation, ...found] };
  }

  /** Closes every space, and the pool. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#starting);
    await Promise.all([this.#pool.close(), ...[...this.#spaces.values()].map((space) => space.close())]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #requireOpen(): void {
    if (this.#isClosed)
      throw new SpaceError("space_closed", "This Spaces is closed. Make another with createSpaces().");
  }

  async #prime(): Promise<void> {
    // A space that is being made will fill the pool with its own kind. A failure is reported to the next one.
    const plan = await this.#backend.plan({ mounts: [], limits: {} }).catch(() => undefined);
    if (plan && this.#starting.size === 0 && this.#spaces.size === 0) this.#pool.prime(plan);
  }

  async #start(options: SpaceOptions): Promise<Space> {
    const {
      tools,
      files = {},
      mounts = [],
      env = {},
      limits = {},
      metadata = {},
      policy = {},
      secrets,
      pii,
      packages = {},
      skills: skillsFolder,
      onApproval,
    } = parse(spaceOptions, options, "space options");
    const twice = Object.keys(secrets ?? {}).find((name) => Object.hasOwn(env, name));
    if (twice) throw new SpaceError("invalid_options", `${twice} is in both env and secrets. Take it out of env.`);
    const personal = pii && new (await import("../gate/pii/personal-data.ts")).PersonalData(pii);
    const given = Catalog.of(tools);
    const catalog = given.restrictedTo(policy.tools);
    const [plan] = await Promise.all([
      this.#backend.plan({ mounts, limits, commands: policy.commands, files: policy.files, initialFiles: files }),
      catalog.load(),
    ]);
    for (const list of ["deny", "ask"] as const)
      refuseMisspelt(`policy.tools.${list}`, policy.tools?.[list], given.entries);
    for (const [name, secret] of Object.entries(secrets ?? {}))
      refuseMisspelt(`secrets.${name}.tools`, secret.tools, given.entries);
    const placed = new Set(plan.placed);
    const skills = await Skills.open(skillsFolder, catalog);
    const facts = {
      catalog,
      limits: resolveLimits(limits),
      policy,
      mounts,
      packages,
      secrets: Object.keys(secrets ?? {}),
      hasPii: pii !== undefined,
    };
    const guest = await this.#pool.take(plan, startupPart(env), catalog.names);
    const space = await Space.open(
      {
        guest,
        catalog,
        embed: options.embed,
        env,
        metadata,
        policy,
        skills,
        facts,
        onApproval,
        shield: new Shield(secrets && new Secrets(secrets), personal),
        limits: resolveLimits(limits),
        onUse: (kind) => this.#pool.noteUse(kind),
        onClose: ({ id }) => this.#spaces.delete(id),
      },
      Object.fromEntries(Object.entries(files).filter(([path]) => !placed.has(path))),
    );
    if (this.#isClosed) await space.close();
    this.#requireOpen();
    this.#spaces.set(space.id, space);
    return space;
  }

  async #tryASpace(): Promise<Check> {
    try {
      const space = await this.create();
      const run = await space.run("1 + 1").finally(() => space.close());
      if (run.result !== 2)
        throw new Error(`A space started, but could not run code: ${run.error?.message} ${run.stderr}`);
      return {
        name: "isolation",
        ok: true,
        detail: "a space ran code under its own namespaces and a seccomp filter, with no network",
      };
    } catch (error) {
      return failedCheck("isolation", error);
    }
  }
}
