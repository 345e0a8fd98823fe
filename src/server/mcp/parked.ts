// Since revision 2026-07-28 a question ends its request, and the client repeats the call with the answer.
// The run waits here meanwhile, under the name that `requestState` carries.
import { randomBytes, randomUUID } from "node:crypto";
import { createRequestStateCodec, type ServerContext } from "@modelcontextprotocol/server";

export class Parked<Value> {
  readonly #waiting = new Map<string, { value: Value; timer: NodeJS.Timeout }>();
  readonly #codec;
  readonly #life: number;

  constructor(life: number) {
    this.#life = life;
    this.#codec = createRequestStateCodec<string>({ key: randomBytes(32), ttlSeconds: Math.ceil(life / 1000) });
  }

  /** Gives the state. `onAbandoned` is called if the client does not come back with it in time. */
  park(value: Value, onAbandoned: () => void): Promise<string> {
    const id = randomUUID();
    const timer = setTimeout(() => this.#waiting.delete(id) && onAbandoned(), this.#life).unref();
    this.#waiting.set(id, { value, timer });
    return this.#codec.mint(id);
  }

  /** Nothing if the state is not one of ours, is too old, or has been used. */
  async take(state: unknown, context: ServerContext): Promise<Value | undefined> {
    const id = await this.#codec.verify(String(state), context).catch(() => "");
    const { value, timer } = this.#waiting.get(id) ?? {};
    this.#waiting.delete(id);
    clearTimeout(timer);
    return value;
  }
}
