// What a run's calls were answered with, so that a run that waits can be replayed after its process has gone.
import { createHash } from "node:crypto";
import type { ErrorCode } from "../../protocol/errors.ts";
import type { CallFailure } from "../../protocol/messages.ts";
import { type Encoded, encodeValue, Sealed } from "../../protocol/values.ts";
import type { CallRequest } from "../call-tool.ts";

export type RecordedCall = {
  /** Stands for the tool's name and its arguments. */
  key: string;
  name: string;
  /** How many calls had been answered when it was made. */
  after: number;
  logs: string[];
  /** Nothing while it is open. `turn` counts the answers before it. A failure's `value` is its `CallFailure`. */
  answer?: { turn: number; value?: Encoded; error?: ErrorCode };
  /** The approval that it waits for. */
  approvalId?: string;
};

const MAX_BYTES = 64 * 1024 * 1024;
const SMALL_BYTES = 32 * 1024;

export const keyOf = ({ name, sent }: CallRequest): string =>
  createHash("sha256").update(`${name}\0${sent.json}`).digest("base64");

export class Journal {
  calls: RecordedCall[] = [];
  /** Why the run can never be replayed. */
  obstacle: string | undefined;
  readonly #onChange: () => Promise<void> | undefined;
  #answered = 0;
  #bytes = 0;

  /** `onChange` gives a promise if a stored copy has to be brought up to date. */
  constructor(onChange: () => Promise<void> | undefined) {
    this.#onChange = onChange;
  }

  /** Whether storing it costs next to nothing. */
  get isSmall(): boolean {
    return this.#bytes <= SMALL_BYTES;
  }

  /** Resolves once no stored copy says anything that is no longer true. Nothing if there is none. */
  changed(): Promise<void> | undefined {
    return this.#onChange();
  }

  spoil(obstacle: string): void {
    if (this.obstacle) return;
    this.obstacle = obstacle;
    this.calls = [];
    this.#note();
  }

  /** The request, with all that it is answered noted here. */
  follow(request: CallRequest, key = keyOf(request)): CallRequest {
    if (this.obstacle) return request;
    const call: RecordedCall = { key, name: request.name, after: this.#answered, logs: [] };
    this.calls.push(call);
    const answer = (value: Encoded | undefined, error?: ErrorCode): void => {
      call.answer = { turn: this.#answered++, value, error };
      this.#count(value?.json ?? "");
      this.#note();
    };
    return {
      ...request,
      onApproval: (id) => {
        call.approvalId = id;
      },
      log: (text) => {
        call.logs.push(text);
        this.#count(text);
        request.log(text);
      },
      resolve: (value) => {
        const encoded = value === undefined ? undefined : encodeValue(value);
        const bytes = request.resolve(value instanceof Uint8Array ? value : encoded && new Sealed(encoded));
        answer(encoded);
        return bytes;
      },
      reject: (code: ErrorCode, failure: CallFailure) => {
        request.reject(code, failure);
        answer(encodeValue(failure), code);
      },
    };
  }

  /** What cannot be written stays queued, and fails the next call. */
  #note(): void {
    this.changed()?.catch(() => {});
  }

  #count(text: string): void {
    this.#bytes += text.length + 200;
    if (this.#bytes > MAX_BYTES) this.spoil(`its calls gave more than the ${MAX_BYTES / 2 ** 20} MiB that is recorded`);
  }
}
