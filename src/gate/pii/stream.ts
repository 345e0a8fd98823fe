import type { TextFilter } from "../masker.ts";
import { AHEAD, BEHIND, type Finder, type Span } from "./finder.ts";
import { unfinishedKeyAt } from "./keys.ts";

/** Gives the text from `from` to `to` with the spans replaced. */
export type Replace = (text: string, from: number, to: number, spans: Span[]) => string;

/** How much of an unfinished line gathers beyond `AHEAD` before it is searched, so that small pieces cost no more. */
const STEP = 4096;

/** Runs finders over a text that comes in pieces. It keeps back only an unfinished line, or the end of a long one. */
export function streamThrough(finders: Finder[], replace: Replace): TextFilter {
  /** It begins with some text that was passed on, for the finders to look back at. */
  let text = "";
  let passed = 0;
  let searched = 0;
  let places = finders.map(() => 0);

  function passOn(to: number): string {
    if (to <= searched) return "";
    const spans: Span[] = [];
    places = finders.map((find, index) => {
      const from = places[index] as number;
      return from < to ? find(text, from, to, spans) : from;
    });
    const end = spans.reduce((last, span) => Math.max(last, span.end), Math.max(to, passed));
    const result = replace(text, passed, end, spans);
    const dropped = Math.max(0, to - BEHIND);
    text = text.slice(dropped);
    [passed, searched] = [end - dropped, to - dropped];
    places = places.map((place) => place - dropped);
    return result;
  }

  function push(piece: string): string {
    const lineEnd = Math.max(piece.lastIndexOf("\n"), piece.lastIndexOf("\r")) + 1;
    const linesEnd = lineEnd > 0 ? text.length + lineEnd : searched;
    text += piece;
    const to = linesEnd > searched ? searched + unfinishedKeyAt(text.slice(searched, linesEnd)) : searched;
    if (text.length - to <= AHEAD + STEP) return passOn(to);
    const cut = text.length - AHEAD;
    // Never between the halves of one character.
    return passOn((text.codePointAt(cut - 1) as number) > 0xffff ? cut - 1 : cut);
  }

  return { push, end: () => passOn(text.length) };
}
