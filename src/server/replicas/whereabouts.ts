// Finds the replica for a subject, and keeps trying while that changes.
import { setTimeout as sleep } from "node:timers/promises";
import { SpaceError } from "../../protocol/errors.ts";
import type { Lease } from "../../store/lease.ts";
import type { Owners, Replica, Subject } from "../../store/owners.ts";
import type { SpaceService } from "../service.ts";
import { Unreached } from "./peers.ts";
import { MCP_CLAIM } from "./subjects.ts";

const REMEMBERED = 100_000;
/** Longer than a line is kept for a client that is silent. */
const CLAIM_TIME = 10 * 60_000;
const LONGEST_PAUSE = 250;

export type Work<Value> = {
  here(): Promise<Value>;
  /** Rejects with `Unreached` to be tried again. */
  there(replica: Replica): Promise<Value>;
  signal: AbortSignal;
  /** Called before a claim is stored. */
  admit?(): Promise<unknown>;
};

/** One that only listens does not keep its subject on a replica that is stopping. */
type User = { onlyListens?: boolean };

const isWorking = (users: Set<User> = new Set()): boolean => [...users].some(({ onlyListens }) => !onlyListens);

export class Whereabouts {
  readonly #service: SpaceService;
  readonly #lease: Lease;
  readonly #owners: Owners;
  /** Only a guess, since the replica says if it is wrong. */
  readonly #lastSeen = new Map<string, Replica>();
  /** This replica's, with when each was last used. */
  readonly #claims = new Map<string, number>();
  readonly #users = new Map<string, Set<User>>();
  readonly #leaving = new Map<string, Promise<void>>();

  constructor(service: SpaceService, lease: Lease, owners: Owners) {
    this.#service = service;
    this.#lease = lease;
    this.#owners = owners;
    lease.on("lapsed", () => this.#claims.clear());
    setInterval(() => this.#releaseUnused(), CLAIM_TIME / 10).unref();
  }

  get isBusy(): boolean {
    return [...this.#users.values()].some((users) => isWorking(users));
  }

  /** Waits for a replica that has died to lose its lease. */
  async reach<Value>(subject: Subject, work: Work<Value>): Promise<Value> {
    const deadline = performance.now() + 2 * this.#lease.length;
    for (let tries = 0; ; tries++) {
      const seen = this.#lastSeen.get(subject.id);
      const isListed = seen && this.#lease.isHeld && this.#lease.others.has(seen.id);
      const replica = isListed ? seen : await this.find(subject, work.admit);
      if (!replica) return work.here();
      try {
        return await work.there(replica);
      } catch (error) {
        if (!(error instanceof Unreached)) throw error;
        this.#lastSeen.delete(subject.id);
        const fix = "If it is running, give it an --advertise at which the others can reach it.";
        if (performance.now() > deadline || work.signal.aborted)
          throw new SpaceError("server_busy", error.message, fix);
        await sleep(Math.min(LONGEST_PAUSE, 2 ** tries));
      }
    }
  }

  /** Nothing if it is this one. A replica that is stopping takes nothing, and gives up what is not in use. */
  async find(subject: Subject, admit?: Work<unknown>["admit"]): Promise<Replica | undefined> {
    const { id, table } = subject;
    this.#lease.require();
    const heir = this.#service.stopping.aborted ? await this.#heir() : undefined;
    if (heir && !isWorking(this.#users.get(id))) await this.#release(subject);
    else if (this.#leaving.has(id)) await this.#leaving.get(id);
    if (table === "spaces" ? this.#service.fleet.present.has(id) : this.#claims.has(id)) return this.#noteUse(subject);
    let owner = await this.#owners.of(subject);
    if (owner === null && heir) return heir;
    if (owner === null) {
      if (table === "claims") await admit?.();
      owner = await this.#owners.take(subject);
    }
    if (owner && owner.id !== this.#lease.id) {
      if (this.#lastSeen.size >= REMEMBERED) this.#lastSeen.clear();
      this.#lastSeen.set(id, owner);
      return owner;
    }
    return this.#noteUse(subject);
  }

  /** Keeps a subject here until the function that it gives is called. */
  hold({ id }: Subject, user: User = {}): () => void {
    const users = this.#users.get(id) ?? new Set();
    this.#users.set(id, users.add(user));
    return () => {
      if (users.delete(user) && users.size === 0) this.#users.delete(id);
    };
  }

  #noteUse({ table, id }: Subject): undefined {
    if (table === "claims") this.#claims.set(id, performance.now());
  }

  async #heir(): Promise<Replica | undefined> {
    const others = await this.#owners.otherReplicas();
    return others[Math.floor(Math.random() * others.length)];
  }

  #release(subject: Subject): Promise<void> {
    const { id, table } = subject;
    this.#claims.delete(id);
    const leaving =
      this.#leaving.get(id) ??
      (table === "spaces" ? this.#service.fleet.handOver(id) : this.#owners.release(subject)).finally(() =>
        this.#leaving.delete(id),
      );
    this.#leaving.set(id, leaving);
    return leaving;
  }

  #releaseUnused(): void {
    for (const [id, usedAt] of this.#claims) {
      if (id.startsWith(MCP_CLAIM) || performance.now() - usedAt < CLAIM_TIME) continue;
      this.#release({ table: "claims", id }).catch(() => {}); // Then it goes with the lease.
    }
  }
}
