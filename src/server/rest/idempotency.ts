// A POST with an `Idempotency-Key` is carried out at most once. Its key is committed before it begins.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { type Deferred, deferred } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { Tables } from "../../store/schema.ts";
import type { Store } from "../../store/store.ts";

const KEPT_FOR = 24 * 60 * 60_000;
const SWEEP_INTERVAL = 60_000;
const MAX_KEY_LENGTH = 255;
/** For a first attempt that is under way on another replica. */
const POLL_INTERVAL = 50;
const LONGEST_WAIT = 60_000;

type Row = Tables["idempotency"];

/** That very attempt's row, and not a later one's. */
const matching = ({ tenant, key, created_at }: Row) =>
  sql<boolean>`tenant = ${tenant} and key = ${key} and created_at = ${created_at}`;

type Outcome = { status: number; type: string | null; body: string };

export type Attempt = {
  tenant: string;
  key: string;
  /** What a repeat must have alike. */
  request: [target: string, body: Buffer | undefined];
  /** Never rejects. */
  carryOut(remember: (note: string) => void): Promise<Response>;
  replay(note: string): Promise<Response>;
};

async function outcomeOf(response: Response): Promise<Outcome | undefined> {
  const type = response.headers.get("content-type");
  return type === null || /[/+]json\b/.test(type)
    ? { status: response.status, type, body: await response.clone().text() }
    : undefined;
}

export class Idempotency {
  readonly #store: Store;
  /** The first attempts whose outcomes are not stored yet, by tenant and key. */
  readonly #underWay = new Map<string, { hash: string; settled: Deferred<void> }>();
  #sweptAt = 0;

  constructor(store: Store) {
    this.#store = store;
  }

  async answer(attempt: Attempt): Promise<Response> {
    const { tenant, key, request } = attempt;
    if (key === "" || key.length > MAX_KEY_LENGTH)
      throw new SpaceError("invalid_request", `An Idempotency-Key has 1 to ${MAX_KEY_LENGTH} characters.`);
    const id = `${tenant} ${key}`;
    const hash = createHash("sha256")
      .update(`${request[0]}\n`)
      .update(request[1] ?? "")
      .digest("base64url");
    for (let first = this.#underWay.get(id); first; first = this.#underWay.get(id)) {
      requireSame(first.hash, hash);
      await first.settled.promise;
    }
    const settled = deferred<void>();
    const mine = { hash, settled };
    this.#underWay.set(id, mine);
    const release = (): void => {
      if (this.#underWay.get(id) === mine) this.#underWay.delete(id);
      settled.resolve();
    };
    try {
      await this.#sweep();
      for (const since = performance.now(); ; await sleep(POLL_INTERVAL)) {
        const row = await this.#begin(attempt, hash);
        if (row.isMine) return await this.#first(attempt, row, release);
        requireSame(row.request_hash, hash);
        if (row.owner === null || row.owner === this.#store.lease?.id) {
          release();
          return await this.#repeat(attempt, row);
        }
        if (performance.now() - since > LONGEST_WAIT)
          throw new SpaceError("server_busy", "A request with this Idempotency-Key is still under way. Try again.");
      }
    } finally {
      release();
    }
  }

  /** Adds the key's row, unless it has one. */
  async #begin({ tenant, key }: Attempt, hash: string): Promise<Row & { isMine: boolean }> {
    const { db, lease } = this.#store;
    const [created_at, owner] = [Date.now(), lease?.id ?? null];
    const row = { tenant, key, request_hash: hash, created_at, owner, note: null, sealed: null };
    // As text, here and below: every remote run comes this way, and to build a query takes longer than to run it.
    const insert = sql`insert into idempotency (tenant, key, request_hash, created_at, owner)
      values (${tenant}, ${key}, ${hash}, ${created_at}, ${owner}) on conflict do nothing`;
    try {
      for (;;) {
        if ((await insert.execute(db)).numAffectedRows) return { ...row, isMine: true };
        const earlier = await db
          .selectFrom("idempotency")
          .selectAll()
          .where((is) => is.and({ tenant, key }))
          .executeTakeFirst();
        if (earlier) return { ...earlier, isMine: false };
      }
    } catch (error) {
      // The row may be there, with only the answer lost.
      void this.#store.persist(() => this.#giveBack(row));
      throw error;
    }
  }

  #giveBack(row: Row): Promise<unknown> {
    return this.#store.db.deleteFrom("idempotency").where(matching(row)).execute();
  }

  async #first({ carryOut }: Attempt, row: Row, release: () => void): Promise<Response> {
    const { db, sealer } = this.#store;
    const keep = (note: string | null, outcome?: Outcome): Promise<unknown> => {
      const sealed = outcome ? sealer.seal(outcome) : null;
      const end = sql`update idempotency set owner = null, note = ${note}, sealed = ${sealed} where ${matching(row)}`;
      return this.#store.persist(() => end.execute(db));
    };
    const noted = deferred<unknown>();
    let hasNote = false;
    const response = await carryOut((note) => {
      hasNote = true;
      noted.resolve(keep(note).then(release));
    });
    if (hasNote) await noted.promise;
    // It was turned away before it began, and is asked to come again.
    else if (response.headers.has("retry-after")) await this.#store.persist(() => this.#giveBack(row)).catch(() => {});
    else await keep(null, await outcomeOf(response));
    return response;
  }

  async #repeat({ replay }: Attempt, { note, sealed }: Row): Promise<Response> {
    if (note !== null) return replay(note);
    if (sealed === null) {
      throw new SpaceError(
        "request_interrupted",
        "A request with this Idempotency-Key began, and its answer was lost. It is not carried out again. See whether it took effect, and if not, send it with a new key.",
      );
    }
    const outcome = this.#store.sealer.open<Outcome>(sealed);
    const headers = { "idempotent-replayed": "true", ...(outcome.type && { "content-type": outcome.type }) };
    return new Response(outcome.body || null, { status: outcome.status, headers });
  }

  async #sweep(): Promise<void> {
    if (Date.now() - this.#sweptAt < SWEEP_INTERVAL) return;
    this.#sweptAt = Date.now();
    await this.#store.db
      .deleteFrom("idempotency")
      .where("created_at", "<", Date.now() - KEPT_FOR)
      .execute();
  }
}

function requireSame(first: string, repeat: string): void {
  if (first !== repeat)
    throw new SpaceError("idempotency_conflict", "This Idempotency-Key was used for another request. Use a new key.");
}
