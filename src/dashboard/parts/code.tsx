// Highlighted code, to read and to edit.
import highlighter from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import typescript from "highlight.js/lib/languages/typescript";
import { useMemo } from "preact/hooks";
import { marked, PART_LENGTH, Text } from "./text.tsx";

for (const [name, rules] of Object.entries({ bash, json, python, typescript }))
  highlighter.registerLanguage(name, rules);

type Token = { text: string; kind?: string | undefined };

const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };
/** The highlighter's patterns can take time by the square of a line's length. */
const LONGEST_LINE = 500;

/** The highlighter writes HTML. That is read back as tokens, so that none of it is ever parsed as markup. */
function linesOf(code: string, language: string): Token[][] {
  const plain = code.split("\n");
  if (
    code.length > PART_LENGTH ||
    !highlighter.getLanguage(language) ||
    plain.some(({ length }) => length > LONGEST_LINE)
  )
    return plain.map((text) => [{ text }]);
  const lines: Token[][] = [[]];
  const kinds: string[] = [];
  const { value } = highlighter.highlight(code, { language });
  for (const [piece, opened] of value.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (opened !== undefined) kinds.push(opened);
    else if (piece === "</span>") kinds.pop();
    else if (piece === "\n") lines.push([]);
    else lines.at(-1)?.push({ text: piece.replace(/&[#\w]+;/g, (name) => ENTITIES[name] ?? name), kind: kinds.at(-1) });
  }
  return lines;
}

type LinesProps = { code: string; language: string; failedLine?: number | undefined; show?: typeof marked };

function Lines({ code, language, failedLine, show = marked }: LinesProps) {
  return useMemo(
    () => (
      <>
        {linesOf(code, language).map((tokens, at) => (
          <div key={at} class={at + 1 === failedLine ? "line failed" : "line"}>
            {tokens.map(({ text, kind }, at) => (
              <span key={at} class={kind}>
                {show(text)}
              </span>
            ))}
          </div>
        ))}
      </>
    ),
    [code, language, failedLine],
  );
}

export function Code({ code: given, isNumbered, ...rest }: Omit<LinesProps, "show"> & { isNumbered?: boolean }) {
  const code = given.replaceAll("\r\n", "\n").replace(/\n$/, "");
  if (code.length > PART_LENGTH) return <Text text={given} show={marked} />;
  return (
    <pre class={isNumbered ? "numbered" : undefined}>
      <Lines code={code} {...rest} />
    </pre>
  );
}

const asTyped = (text: string): string[] => [text];

/** A plain text area over its own highlighted copy. Tab leaves it, as anywhere else. */
export const Editor = ({
  code,
  language,
  onInput,
}: {
  code: string;
  language: string;
  onInput(code: string): void;
}) => (
  <div class="editor">
    <pre class="numbered" aria-hidden="true">
      {code.length > PART_LENGTH ? (
        <div class="line">{`${code}\n`}</div>
      ) : (
        <Lines code={code} language={language} show={asTyped} />
      )}
    </pre>
    <textarea
      aria-label="Code"
      value={code}
      spellcheck={false}
      autocapitalize="off"
      autocomplete="off"
      onInput={(event) => onInput(event.currentTarget.value)}
    />
  </div>
);
