// Finds `tool NAME` where a shell would run it: not in a comment, a quoted text or a here-document.
import { ANY_POSITIONS, type Findings } from "./findings.ts";

const MAX_DEPTH = 100;
/** What may stand before a command's name. */
const PREFIX = /^(?:if|then|else|elif|do|while|until|time|command|exec|env|xargs|timeout|[!{]|-.*|\d+s?|\w+=.*)$/s;
const HERE_DOCUMENT = /<<-?[ \t]*(['"\\]?)([A-Za-z_][\w-]*)['"]?/y;

class Scanner {
  readonly commands: string[][] = [];
  readonly #text: string;
  #at = 0;
  #documents: { end: string; isLiteral: boolean }[] = [];

  constructor(text: string) {
    this.#text = text;
  }

  /** Reads commands up to `end`. */
  script(end: string | undefined, depth: number): void {
    let [words, word]: [string[], string | undefined] = [[], undefined];
    const finish = (isLast: boolean): void => {
      if (word !== undefined) words.push(word);
      word = undefined;
      if (!isLast) return;
      this.commands.push(words);
      words = [];
    };
    while (this.#at < this.#text.length && depth < MAX_DEPTH) {
      const character = this.#text[this.#at++] as string;
      if (character === end) break;
      if (character === "#" && word === undefined) this.#upTo("\n", 0);
      else if (character === "<" && this.#startsDocument()) finish(false);
      else if (/[\s;|&()]/.test(character)) {
        finish(!/[ \t]/.test(character));
        if (character === "(") this.script(")", depth + 1);
        if (character === "\n") this.#readDocuments(depth);
      } else if (character === "\\" && this.#text[this.#at] === "\n") this.#at++;
      else if (character === "'") word = (word ?? "") + this.#upTo("'", 1);
      else if (character === '"') word = (word ?? "") + this.#quoted('"', depth);
      else word = (word ?? "") + this.#expand(character, depth);
    }
    finish(true);
  }

  #upTo(end: string, skipped: number): string {
    const [start, found] = [this.#at, this.#text.indexOf(end, this.#at)];
    const stop = found < 0 ? this.#text.length : found;
    this.#at = stop + skipped;
    return this.#text.slice(start, stop);
  }

  #expand(character: string, depth: number): string {
    if (character === "\\") return this.#text[this.#at++] ?? "";
    if (character === "`") this.script("`", depth + 1);
    else if (character === "$" && this.#text[this.#at] === "(") {
      this.#at++;
      this.script(")", depth + 1);
    }
    return character;
  }

  #quoted(end: string, depth: number): string {
    let text = "";
    for (let next = this.#text[this.#at++]; next !== undefined && next !== end; next = this.#text[this.#at++])
      text += this.#expand(next, depth);
    return text;
  }

  #startsDocument(): boolean {
    HERE_DOCUMENT.lastIndex = this.#at - 1;
    const [whole, quote, end] = (this.#text[this.#at - 2] !== "<" && HERE_DOCUMENT.exec(this.#text)) || [];
    if (!whole || !end) return false;
    this.#at += whole.length - 1;
    this.#documents.push({ end, isLiteral: quote !== "" });
    return true;
  }

  #readDocuments(depth: number): void {
    for (const { end, isLiteral } of this.#documents.splice(0)) {
      while (this.#at < this.#text.length) {
        const start = this.#at;
        if (this.#upTo("\n", 1).trim() === end) break;
        if (isLiteral) continue;
        this.#at = start;
        this.#quoted("\n", depth);
      }
    }
  }
}

export function readBash(code: string): Findings {
  const scanner = new Scanner(code);
  scanner.script(undefined, 0);
  const findings: Findings = { references: [], uses: [], signatures: [], exports: [] };
  for (const words of scanner.commands) {
    const [command, name, ...rest] = words.slice(words.findIndex((word) => !PREFIX.test(word)));
    if (command !== "tool" || !name) continue;
    const isNamed = rest.length === 0 || /^\s*[{<>]|^-$|^2>/.test(rest[0] ?? "");
    findings.references.push({ path: ["tools", name], positions: isNamed ? 0 : Math.min(rest.length, ANY_POSITIONS) });
    const used = name === "load_skill" && /"([\w -]+)"\s*\}?$/.exec((rest[0] ?? "").slice(0, 200))?.[1];
    if (used) findings.uses.push(used);
  }
  return findings;
}
