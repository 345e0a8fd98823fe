// Text that someone else wrote. It only ever becomes text nodes, and only a part of it at a time.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { UNSEEN, visible } from "../../protocol/visible.ts";
import { download } from "../download.ts";
import { usePart } from "../hooks.ts";
import { Pager } from "./layout.tsx";

export const PART_LENGTH = 20_000;
/** Further ones are written as escapes, which need no elements. */
const MOST_MARKS = 200;

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colours begin with one.
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g;

/** Without colours, and without piles of accents, which cover other lines and are slow to lay out. */
export const readable = (text: string): string => text.replace(TERMINAL_CODES, "").replace(/(\p{M}{8})\p{M}+/gu, "$1…");

/** A name, on one line. */
export const label = (text: string, most = 200): string =>
  visible(text.slice(0, most)) + (text.length > most ? "…" : "");

/** Each character that cannot be seen, or that reorders others, becomes a mark that no text can imitate. */
export function marked(text: string): ComponentChildren[] {
  const pieces: ComponentChildren[] = [];
  let from = 0;
  for (const { 0: character, index } of text.matchAll(UNSEEN)) {
    if (character === "\n" || character === "\t") continue;
    if (pieces.length >= 2 * MOST_MARKS) return [...pieces, text.slice(from).replace(/[^\n\t]+/g, visible)];
    const code = (character.codePointAt(0) as number).toString(16).toUpperCase().padStart(4, "0");
    pieces.push(text.slice(from, index), <mark title="A character that cannot be seen">U+{code}</mark>);
    from = index + character.length;
  }
  return [...pieces, text.slice(from)];
}

/** `onSeen` hears that the last part was reached, or that all were downloaded. */
type TextProps = { text: string; name?: string; show?(part: string): ComponentChildren; onSeen?(): void };

export function Text({ text, name = "text.txt", show = readable, onSeen }: TextProps) {
  const [part, turns] = usePart(text, PART_LENGTH);
  useLayoutEffect(() => void (turns.on || onSeen?.()), [!turns.on]);
  function save(): void {
    download(name, text);
    onSeen?.();
  }
  return (
    <>
      {useMemo(
        () => (
          <pre>{show(part)}</pre>
        ),
        [part, show],
      )}
      {part.length < text.length && (
        <div class="parts row">
          <button type="button" onClick={save}>
            Download all
          </button>
          <Pager turns={turns} />
        </div>
      )}
    </>
  );
}
