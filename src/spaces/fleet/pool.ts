// Keeps guests started ahead of need. A guest serves one space and never comes back.
import { setTimeout as sleep } from "node:timers/promises";
import type { Plan } from "../../backends/backend.ts";
import type { ToolNames } from "../../protocol/messages.ts";
import { Guest } from "../guest/guest.ts";
import { warmUp } from "../guest/kernels.ts";
import type { ServiceKind } from "../guest/service.ts";

type Recipe = { key: string; plan: Plan; startupEnv: Record<string, string>; tools?: ToolNames };
type Entry = { recipe: Recipe; guest: Promise<Guest | undefined>; ready?: Guest };

/** A service is kept warm while one of this many recent spaces has used it. */
const REMEMBERED_SPACES = 6;
/** Starting a sandbox takes the host's thread and a core, which the space that was just made needs first. */
const REFILL_DELAY = 10;
/** While another guest is left for the next space, a short task gets the machine to itself for this long. */
const HEAD_START = 100;

/** Defining more globals than this would show in a first run, so such a catalog gets guests of its own. */
const MANY_NAMES = 500;

const fits = ({ recipe }: Entry, { key, tools }: Recipe): boolean => recipe.key === key && recipe.tools === tools;

export class Pool {
  readonly #size: number;
  /** Oldest first. */
  readonly #entries: Entry[] = [];
  readonly #lastUsed = new Map<ServiceKind, number>([["typescript", 0]]);
  readonly #discarding = new Set<Promise<unknown>>();
  #taken = 0;
  #wanted: Recipe[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(size: number) {
    this.#size = size;
  }

  get warm(): number {
    return this.#entries.filter(({ ready }) => ready && !ready.failure).length;
  }

  async take(plan: Plan, startupEnv: Record<string, string>, names: ToolNames): Promise<Guest> {
    const tools = names.functions.length + names.namespaces.length > MANY_NAMES ? names : undefined;
    const recipe = { key: plan.key + JSON.stringify(startupEnv), plan, startupEnv, tools };
    this.#taken++;
    const index = this.#entries.findIndex((entry) => fits(entry, recipe));
    const warm = await (index < 0 ? undefined : this.#entries.splice(index, 1)[0])?.guest;
    const guest = warm && !warm.failure ? warm : await Guest.start(plan, startupEnv, this.#kinds());
    if (this.#entries.some((entry) => fits(entry, recipe))) void this.#refillAfter(guest, recipe);
    else this.#refillSoon(recipe);
    return guest;
  }

  /** Fills the pool before any space is asked for. */
  prime(plan: Plan): void {
    this.#refillSoon({ key: `${plan.key}{}`, plan, startupEnv: {} });
  }

  /** Tells the pool what spaces use, which is its guess at what the next will. */
  noteUse(kind: ServiceKind): void {
    const isNew = !this.#kinds().includes(kind);
    this.#lastUsed.set(kind, this.#taken);
    if (isNew) for (const entry of this.#entries) this.#warm(entry, kind);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const entry of this.#entries.splice(0)) this.#discard(entry);
    await Promise.all(this.#discarding);
  }

  #kinds(): ServiceKind[] {
    return [...this.#lastUsed].filter(([, at]) => this.#taken - at < REMEMBERED_SPACES).map(([kind]) => kind);
  }

  async #refillAfter(guest: Guest, recipe: Recipe): Promise<void> {
    await Promise.race([guest.ended, sleep(HEAD_START, undefined, { ref: false })]);
    if (this.#entries.length < this.#size) this.#refillSoon(recipe);
  }

  #refillSoon(recipe: Recipe): void {
    if (this.#size === 0 || this.#isClosed) return;
    this.#wanted = [...this.#wanted, recipe].slice(-this.#size);
    this.#timer ??= setTimeout(() => this.#refill(), REFILL_DELAY).unref();
  }

  /** One guest for each space that was made, pushing out the oldest; then more of the last kind while there is room. */
  #refill(): void {
    this.#timer = undefined;
    const wanted = this.#wanted.splice(0);
    for (const recipe of wanted) this.#add(recipe);
    while (this.#entries.length < this.#size) this.#add(wanted.at(-1) as Recipe);
  }

  #add(recipe: Recipe): void {
    const { plan, startupEnv, tools } = recipe;
    if (this.#entries.length >= this.#size) {
      // In a burst, each space that started cold would otherwise have one guest replaced by its like.
      if (this.#entries.every((entry) => fits(entry, recipe))) return;
      this.#discard(this.#entries.shift() as Entry);
    }
    const prepare = (guest: Guest): Guest => {
      entry.ready = guest;
      guest.knownTools = tools;
      for (const kind of this.#kinds()) this.#warm(entry, kind);
      return guest;
    };
    // A failure here is reported to whoever next starts one cold.
    const entry: Entry = { recipe, guest: Guest.start(plan, startupEnv, this.#kinds()).then(prepare, () => undefined) };
    this.#entries.push(entry);
  }

  /** Variables such as PYTHONPATH can make a runtime load code from a mount, which must not run before its space. */
  #warm({ recipe, ready }: Entry, kind: ServiceKind): void {
    if (ready && (kind === "files" || Object.keys(recipe.startupEnv).length === 0)) void warmUp(ready, kind);
  }

  #discard({ guest }: Entry): void {
    const discarded = guest.then((started) => started?.destroy()).finally(() => this.#discarding.delete(discarded));
    this.#discarding.add(discarded);
  }
}
