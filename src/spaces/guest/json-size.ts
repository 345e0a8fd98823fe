import { SpaceError } from "../../protocol/errors.ts";
import { MAX_DEPTH } from "../../protocol/values.ts";

/** A tagged map takes three levels of JSON for one of its own. */
const MAX_JSON_DEPTH = MAX_DEPTH * 3 + 8;
/** Each costs the host some 60 bytes, however few it takes to write. */
const MAX_CONTAINERS = 2_000_000;

const MAX_VALUES = 10_000_000;
/** V8 does not hash a longer key, so many of them take quadratic time. */
const MAX_KEY_LENGTH = 16_000;

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN, CLOSE] = [0x22, 0x5c, 0x2c, 0x3a, 0x7b, 0x7d];

const tooMuch = (problem: string): SpaceError =>
  new SpaceError("invalid_value", `The value ${problem}. Send less, or write it to a file.`);

/** Refuses a guest's JSON that would be cheap to send and ruinous to parse or walk. */
export function checkJsonSize(json: string): void {
  if (json.length <= MAX_JSON_DEPTH) return;
  let depth = 0;
  let containers = 0;
  let values = 0;
  let textLength = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json.charCodeAt(at);
    if (byte === QUOTE) {
      const start = at;
      for (at++; at < json.length && json.charCodeAt(at) !== QUOTE; at++) if (json.charCodeAt(at) === BACKSLASH) at++;
      textLength = at - start;
    } else if (byte === COLON) {
      if (textLength > MAX_KEY_LENGTH) throw tooMuch(`has a key of more than ${MAX_KEY_LENGTH} characters`);
    } else if (byte === COMMA) {
      if (++values > MAX_VALUES) throw tooMuch(`holds more than ${MAX_VALUES} items`);
    } else if ((byte | 0x20) === CLOSE) {
      depth--; // A bracket differs from its brace by that one bit.
    } else if ((byte | 0x20) === OPEN) {
      if (++depth > MAX_JSON_DEPTH)
        throw new SpaceError("invalid_value", `The value is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
      if (++containers > MAX_CONTAINERS) throw tooMuch(`holds more than ${MAX_CONTAINERS} lists and objects`);
    }
  }
}
