// Which of this process's functions each remote space uses.
import type { Offers } from "../protocol/callers.ts";
import type { Functions } from "../spaces/settings.ts";
import type { Api } from "./http.ts";
import { Link } from "./link.ts";
import { Offered } from "./offered.ts";
import type { Held } from "./tasks.ts";

type Parts = Partial<Record<keyof Functions, Offered>>;

export class Lender {
  readonly #api: Api;
  readonly #held: Held = new Map();
  readonly #link: Link;
  /** By space. */
  readonly #lent = new Map<string, Parts>();

  constructor(api: Api) {
    this.#api = api;
    this.#link = new Link(api, this.#held);
  }

  /** `tell` gives the server their description, and says which space has them then. */
  async lend<Space extends { id: string }>(
    functions: Functions,
    tell: (offers?: Offers) => Promise<Space>,
  ): Promise<Space> {
    const given = Object.entries(functions).filter(([, value]) => value !== undefined);
    if (given.length === 0) return tell();
    const offered = new Offered(functions);
    const offers = await offered.describe(this.#link.id);
    this.#held.set(offered.handle, offered);
    try {
      const space = await tell(offers);
      this.#assign(space.id, {
        ...this.#lent.get(space.id),
        ...Object.fromEntries(given.map(([part]) => [part, offered])),
      });
      this.#link.watch();
      return space;
    } finally {
      this.#dropIfUnused(offered);
    }
  }

  /** What is left out stays as it is. */
  async lendAgain(id: string, functions: Functions): Promise<void> {
    await this.lend(functions, async (json) => {
      if (json) await this.#api.json("PUT", `/spaces/${id}/functions`, { json });
      return { id };
    });
  }

  /** A fork has its parent's functions. */
  share(parentId: string, forkId: string): void {
    const parts = this.#lent.get(parentId);
    if (parts) this.#assign(forkId, parts);
  }

  release(id: string): void {
    this.#assign(id, undefined);
  }

  /** For work in a space that may need its functions. A source whose tools have changed is described anew first. */
  async during<Value>(id: string, work: () => Promise<Value>): Promise<Value> {
    const parts = this.#lent.get(id);
    if (parts?.tools?.hasChanged) await this.lendAgain(id, { tools: parts.tools.functions.tools });
    return parts ? this.#link.during(work) : work();
  }

  close(): Promise<void> {
    this.#lent.clear();
    return this.#link.close();
  }

  #assign(id: string, parts: Parts | undefined): void {
    const before = Object.values(this.#lent.get(id) ?? {});
    for (const offered of before) offered.users.delete(id);
    for (const offered of Object.values(parts ?? {})) offered.users.add(id);
    for (const offered of before) this.#dropIfUnused(offered);
    if (parts) this.#lent.set(id, parts);
    else this.#lent.delete(id);
  }

  #dropIfUnused({ users, handle }: Offered): void {
    if (users.size === 0) this.#held.delete(handle);
  }
}
