import { messageOf, SpaceError } from "../protocol/errors.ts";
import { Entry } from "./entry.ts";
import { assignIdentifiers } from "./identifiers.ts";
import { type Listing, ToolSource } from "./source.ts";
import type { ToolTest } from "./tool-rules.ts";

/** The entries of one listing, in its order, and by their own names and identifiers. */
type Members = { entries: Entry[]; byName: Map<string, Entry> };

const NO_MEMBERS: Members = { entries: [], byName: new Map() };

// Both are by source, so that catalogs that share one share the work.
const failures = new WeakMap<Loader, string>();
const membersByKey = new WeakMap<Listing, Map<string, Members>>();

type Loader = Pick<ToolSource, "listing" | "load">;

/** A source under the key that it was given. */
export class Namespace {
  readonly name: string;
  readonly identifier: string;
  readonly #source: Loader;
  readonly #permits: ToolTest | undefined;
  #permitted: Members | undefined;

  constructor(name: string, identifier: string, source: Loader, permits?: ToolTest) {
    this.#permits = permits;
    this.name = name;
    this.identifier = identifier;
    this.#source = source;
  }

  get isLoaded(): boolean {
    return this.#source.listing !== undefined;
  }

  get hasFailed(): boolean {
    return failures.has(this.#source);
  }

  get problems(): string[] {
    const { listing } = this.#source;
    if (listing) return listing.problems.map((problem) => `${this.name}: ${problem}`);
    return [this.unavailable(failures.get(this.#source) ?? "It has not answered yet.").message];
  }

  /** What the policy denies is not among the entries, but is known by name, so that its refusal can say why. */
  get members(): Members {
    const all = this.#all;
    if (!this.#permits) return all;
    if (this.#permitted?.byName !== all.byName)
      this.#permitted = { ...all, entries: all.entries.filter(this.#permits) };
    return this.#permitted;
  }

  get #all(): Members {
    const { listing } = this.#source;
    if (!listing) return NO_MEMBERS;
    const byKey = membersByKey.get(listing) ?? new Map<string, Members>();
    const key = `${this.identifier}.${this.name}`;
    let members = byKey.get(key);
    if (!members) {
      members = this.#index(listing);
      membersByKey.set(listing, byKey.set(key, members));
    }
    return members;
  }

  /** Never rejects: a failure becomes one of `problems`. */
  async load(): Promise<void> {
    await this.#source.load().then(
      () => failures.delete(this.#source),
      (error) => failures.set(this.#source, messageOf(error)),
    );
  }

  unavailable(cause: string): SpaceError {
    return new SpaceError("source_unavailable", `The tools of "${this.name}" are unavailable. ${cause}`);
  }

  #index({ tools }: Listing): Members {
    const identifiers = assignIdentifiers([...tools.keys()], "member");
    const byName = new Map<string, Entry>();
    const entries = Array.from(tools, ([name, tool]) => {
      const identifier = identifiers.get(name) ?? name;
      const entry = new Entry(
        `${this.name}.${name}`,
        `${this.identifier}.${identifier}`,
        tool,
        this.#source instanceof ToolSource ? "source" : "own",
      );
      byName.set(name, entry).set(identifier, entry);
      return entry;
    });
    return { entries, byName };
  }
}
