// Which callers serve each space's functions. That is stored with the space, so it outlasts a restart.
import { once } from "node:events";
import { z } from "zod";
import type { OnApproval } from "../../../protocol/approvals.ts";
import type { Offers, Task } from "../../../protocol/callers.ts";
import { SpaceError } from "../../../protocol/errors.ts";
import { parse } from "../../../protocol/parse.ts";
import { openStored, sealStored } from "../../../spaces/durable/stored-space.ts";
import type { Space } from "../../../spaces/space.ts";
import { Catalog } from "../../../tools/catalog.ts";
import type { ToolContext, Tools } from "../../../tools/tool.ts";
import { toolMatcher } from "../../../tools/tool-rules.ts";
import type { Caller } from "../../keyring.ts";
import type { SpaceService } from "../../service.ts";
import { CallerLost, type Line } from "./line.ts";
import { standIns } from "./stand-ins.ts";

/** The name under which a space keeps its callers' `functions`: see `SpaceService.addDoor`. */
export const REST_DOOR = "rest";

/** For a task that belongs to no run, whose timeout would end it. */
const TASK_TIME = 120_000;

type Lines = { of(tenant: string, caller: string): Pick<Line, "request"> };
type Data = { functions?: Offers };

/** Stand-ins look up their address at each call, so one that was approved late reaches whoever serves the space by then. */
class Seat extends EventTarget {
  readonly tenant: string;
  offers: Offers;

  constructor(tenant: string, offers: Offers = {}) {
    super();
    this.tenant = tenant;
    this.offers = offers;
  }
}

export class Seats {
  readonly #service: SpaceService;
  readonly #lines: Lines;
  /** A space's tools are made before the space is. */
  readonly #byData = new WeakMap<Data, Seat>();
  readonly #bySpace = new WeakMap<Space, Promise<Seat>>();

  constructor(service: SpaceService, lines: Lines) {
    this.#service = service;
    this.#lines = lines;
    service.addDoor<Data>(REST_DOOR, (data, tenant) => {
      const seat = new Seat(tenant, data.functions);
      this.#byData.set(data, seat);
      return this.#toolsOf(seat, seat.offers);
    });
  }

  /** The first time, it gives the space the functions that are not tools. */
  of(caller: Caller, space: Space): Promise<Seat> {
    const take = async (): Promise<Seat> => {
      const data = await this.#service.doorData<Data>(space.id, REST_DOOR);
      const seat = (data && this.#byData.get(data)) ?? new Seat(caller.tenant);
      await this.#equipHandlers(seat, space, seat.offers);
      return seat;
    };
    const seat = this.#bySpace.get(space) ?? take();
    this.#bySpace.set(space, seat);
    return seat;
  }

  /** What is left out stays as it is. */
  async give(caller: Caller, space: Space, given: Offers): Promise<void> {
    const seat = await this.of(caller, space);
    if (given.tools) await this.#service.equip(caller, space, this.#toolsOf(seat, given));
    seat.offers = { ...seat.offers, ...given };
    await this.#equipHandlers(seat, space, given);
    await this.#store(space, seat);
    seat.dispatchEvent(new Event("change"));
  }

  /** A fork starts with its parent's stand-ins, and must not follow when the parent changes hands. */
  async copy(caller: Caller, parent: Space, fork: Space): Promise<void> {
    const { offers } = await this.of(caller, parent);
    this.#bySpace.set(fork, Promise.resolve(new Seat(caller.tenant)));
    if (Object.keys(offers).length > 0) await this.give(caller, fork, offers);
  }

  async #store(space: Space, seat: Seat): Promise<void> {
    const { store } = this.#service;
    const row = await store.findSpace(space.id);
    if (!row) return;
    const stored = openStored(store, row);
    (stored.request as { doors: Record<string, Data> }).doors[REST_DOOR] = { functions: seat.offers };
    await store.updateSpace(space.id, { sealed: sealStored(store, stored) });
  }

  #ask(seat: Seat, part: keyof Offers, task: Task, context?: Pick<ToolContext, "abortSignal">): Promise<unknown> {
    const { caller, handle } = seat.offers[part] as NonNullable<Offers[typeof part]>;
    const line = this.#lines.of(seat.tenant, caller);
    if (context) return line.request({ ...task, handle }, context);
    const late = new AbortController();
    const timer = setTimeout(
      () => late.abort(new Error(`The client did not answer within ${TASK_TIME} ms.`)),
      TASK_TIME,
    );
    return line.request({ ...task, handle }, { abortSignal: late.signal }).finally(() => clearTimeout(timer));
  }

  #toolsOf(seat: Seat, { tools }: Offers): Tools {
    const ask = (task: Task, context?: ToolContext) => this.#ask(seat, "tools", task, context);
    return standIns({ ask, vet: (made) => this.#vet(made) }, tools?.offers ?? []);
  }

  /** A tool that one of the server's secrets names would be handed its value. */
  #vet(tools: Tools): void {
    for (const [name, secret] of Object.entries(this.#service.options.secrets ?? {})) {
      const isNamed = toolMatcher(secret.tools);
      const taker = Catalog.of(tools).entries.find((entry) => !entry.isBuiltIn && isNamed(entry));
      if (taker)
        throw new SpaceError(
          "forbidden",
          `The server keeps the name ${taker.name} for a tool that gets its secret ${name}. Rename yours.`,
        );
    }
  }

  async #equipHandlers(seat: Seat, space: Space, { onApproval, embed }: Offers): Promise<void> {
    if (!onApproval && !embed) return;
    const vectors = z.array(z.array(z.number()));
    await this.#service.fleet.find(seat.tenant, space.id, {
      onApproval: onApproval && ((requests, { signal }) => this.#approve(seat, requests, signal)),
      embed:
        embed && (async (texts) => parse(vectors, await this.#ask(seat, "embed", { type: "embed", texts }), "vectors")),
    });
  }

  /** What a caller was asked and never answered stays pending, for `resume` or for the next `onApproval`. */
  async #approve(
    seat: Seat,
    requests: Parameters<OnApproval>[0],
    abortSignal: AbortSignal,
  ): Promise<Awaited<ReturnType<OnApproval>>> {
    for (;;) {
      const asked = seat.offers.onApproval;
      try {
        return (await this.#ask(seat, "onApproval", { type: "approve", requests }, { abortSignal })) as never;
      } catch (error) {
        if (!(error instanceof CallerLost && error.wasSent)) throw error;
        while (seat.offers.onApproval === asked) await once(seat, "change", { signal: abortSignal });
      }
    }
  }
}
