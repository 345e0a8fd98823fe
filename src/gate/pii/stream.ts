import type { TextFilter } from "../shield/masker.ts";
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
  /** Where each finder goes on, and what it found that starts too late to be passed on yet. */
  const searches = finders.map((find) => ({ find, place: 0, found: [] as Span[] }));

  function passOn(to: number): string {
    if (to <= searched) return "";
    const dropped = Math.max(0, to - BEHIND);
    const spans: Span[] = [];
    for (const search of searches) {
      const { find, place, found } = search;
      search.place = (place < to ? find(text, place, to, found) : place) - dropped;
      search.found = [];
      for (const span of found) {
        if (span.start < to) spans.push(span);
        else search.found.push({ ...span, start: span.start - dropped, end: span.end - dropped });
      }
    }
    const end = spans.reduce((last, span) => Math.max(last, span.end), Math.max(to, passed));
    const result = replace(text, passed, end, spans);
    text = text.slice(dropped);
    [passed, searched] = [end - dropped, to - dropped];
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
