import { SpaceError } from "../protocol/errors.ts";
import { MAX_DEPTH } from "../protocol/values.ts";

/** A tagged map takes three levels of JSON for one of its own. */
const MAX_JSON_DEPTH = MAX_DEPTH * 3 + 8;
/** Each costs the host some 60 bytes, however few it takes to write. */
const MAX_CONTAINERS = 2_000_000;

const [QUOTE, BACKSLASH, OPEN, CLOSE] = [0x22, 0x5c, 0x7b, 0x7d];

/** Refuses a guest's JSON that would be cheap to send and ruinous to parse or walk. */
export function checkJsonSize(json: string): void {
  if (json.length <= MAX_JSON_DEPTH) return;
  let depth = 0;
  let containers = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json.charCodeAt(at);
    if (byte === QUOTE) {
      for (at++; at < json.length && json.charCodeAt(at) !== QUOTE; at++) if (json.charCodeAt(at) === BACKSLASH) at++;
    } else if ((byte | 0x20) === CLOSE) {
      depth--; // A bracket differs from its brace by that one bit.
    } else if ((byte | 0x20) === OPEN) {
      if (++depth > MAX_JSON_DEPTH)
        throw new SpaceError("invalid_value", `The value is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
      if (++containers > MAX_CONTAINERS) {
        throw new SpaceError(
          "invalid_value",
          `The value holds more than ${MAX_CONTAINERS} lists and objects. Send less, or write it to a file.`,
        );
      }
    }
  }
}
