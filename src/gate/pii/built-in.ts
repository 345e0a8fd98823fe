// The kinds that are found without being asked for, in a text or in the many short texts of a value.
import { findEmails, findIpv4, findIpv6 } from "./addresses.ts";
import type { Span } from "./finder.ts";
import { findIbans } from "./ibans.ts";
import { findLabelledKeys, findPrefixedKeys, findPrivateKeys } from "./keys.ts";
import { findNumbers } from "./numbers.ts";

export const KINDS = ["EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP", "API_KEY", "PRIVATE_KEY"];

/** Of two that find the same text, the earlier names it. */
export const BUILT_IN = [
  findEmails,
  findIbans,
  findIpv4,
  findIpv6,
  findNumbers,
  findPrefixedKeys,
  findLabelledKeys,
  findPrivateKeys,
];

/** Each kind has one of these: an `@`, an escape, a colon, four digits close together or a long word. */
const MAY_HOLD = /[@%:]|\d(?:\D{0,4}\d){3}|(?:^|\s)\S{15}/;
/** The commonest values that pass that test and yet hold nothing: a decimal, and a date with or without a time. */
const PLAIN = /^(?:-?\d+\.\d+|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,13}(?:Z|[+-]\d\d:\d\d)?)?)$/;
const MAX_LABEL = 64;
const BATCH_LENGTH = 32_768;

/** Known without writing it out, which costs more than all else that is done with a number. */
export const isPlainNumber = (value: number): boolean => !Number.isInteger(value) || Math.abs(value) < 10_000;

export const mayHoldBuiltIn = (text: string): boolean => text.length >= 6 && !PLAIN.test(text) && MAY_HOLD.test(text);

/** Searches many texts as the lines of one, since starting a search costs more than reading a short text. */
export class Batch {
  readonly #onFind: (id: number, span: Span) => void;
  #text = "";
  #lines: { id: number; start: number; end: number }[] = [];

  constructor(onFind: (id: number, span: Span) => void) {
    this.#onFind = onFind;
  }

  /** The last keys of `path` are its label, as they would be in its JSON. No label and no find goes past a comma. */
  add(id: number, text: string, path: readonly string[] = []): void {
    const key = path.at(-1)?.slice(-MAX_LABEL) ?? "";
    const parent = path.at(-2)?.slice(-MAX_LABEL);
    this.#text += parent === undefined ? `,\n${key}: ${text}` : `,\n${parent} ${key}: ${text}`;
    this.#lines.push({ id, start: this.#text.length - text.length, end: this.#text.length });
    if (this.#text.length >= BATCH_LENGTH) this.search();
  }

  /** Reports the finds in all that was added. */
  search(): void {
    const [text, lines] = [this.#text, this.#lines];
    [this.#text, this.#lines] = ["", []];
    for (const find of text ? BUILT_IN : []) {
      const spans: Span[] = [];
      find(text, 0, text.length, spans);
      let next = 0;
      for (const { start, end, kind } of spans) {
        let line = lines[next];
        while (line && line.end < end) line = lines[++next];
        if (line && end > line.start)
          this.#onFind(line.id, { start: Math.max(0, start - line.start), end: end - line.start, kind });
      }
    }
  }
}
