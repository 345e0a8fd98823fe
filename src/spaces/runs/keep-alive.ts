import { within } from "../../protocol/deadline.ts";

/** A guest's connections do not keep the host process alive, so whoever waits on one without a deadline must. */
export const keepingAlive = <Value>(promise: Promise<Value>): Promise<Value> =>
  within(2 ** 30, promise, () => undefined);
