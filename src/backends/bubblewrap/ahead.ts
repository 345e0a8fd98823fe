// A sandbox that is started before anyone listens to it. Its events wait for whoever takes it.
import { deferred } from "../../protocol/deadline.ts";
import type { Sandbox, SandboxEvents } from "../backend.ts";

export class SandboxAhead {
  readonly sandbox: Promise<Sandbox>;
  readonly #works = deferred<boolean>();
  /** Whether its guest came up. */
  readonly works = this.#works.promise;
  readonly #waiting: ((events: SandboxEvents) => void)[] = [];
  #events: SandboxEvents | undefined;

  constructor(start: (events: SandboxEvents) => Promise<Sandbox>) {
    this.sandbox = start({
      onConnection: (stream) => {
        this.#works.resolve(true);
        stream.on("error", () => {}); // Its taker finds it closed.
        this.#pass((events) => events.onConnection(stream));
      },
      onBreach: (breach) => this.#pass((events) => events.onBreach(breach)),
      onEnd: (error) => {
        this.#works.resolve(false);
        this.#pass((events) => events.onEnd(error));
      },
    });
    this.sandbox.catch(() => this.#works.resolve(false));
  }

  take(events: SandboxEvents): Promise<Sandbox> {
    this.#events = events;
    for (const event of this.#waiting.splice(0)) event(events);
    return this.sandbox;
  }

  #pass(event: (events: SandboxEvents) => void): void {
    if (this.#events) event(this.#events);
    else this.#waiting.push(event);
  }
}
