// Joins a guest's requests to the gate's proxy.
import type { Secrets } from "../gate/secrets.ts";
import type { RequestEvent } from "../protocol/history.ts";
import type { Guest } from "./guest.ts";

export type NetworkParts = {
  guest: Guest;
  allow: readonly string[];
  secrets: Secrets | undefined;
  record(event: RequestEvent): void;
  /** Writes a line to the stderr of the runs in progress. */
  notify(text: string): void;
};

export class Network {
  /** What the space's programs need in their environment. */
  readonly env: Record<string, string> = {};

  constructor(_parts: NetworkParts) {}

  /** Resolves once the space's programs can use it. */
  async open(): Promise<void> {}

  close(): void {}
}
