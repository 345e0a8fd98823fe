// Python as statements of tokens. The host has no Python of its own to ask, so this knows only strings and brackets.
import { syntaxError } from "./findings.ts";

/** A string's `text` is what stands between its quotes. `depth` counts the brackets around a token. */
export type Token = { kind: "name" | "string" | "other"; text: string; start: number; depth: number };
export type Statement = { tokens: Token[]; indent: number };

const TOKEN =
  /[ \t\f\r]+|\\\r?\n|#[^\n]*|(?:([rbuft]{0,2})("""|'''|"|'))|(\p{XID_Start}\p{XID_Continue}*|_\p{XID_Continue}*)|\d\w*|[-=!<>:+*/|&%^@]=|->|./isuy;
const CLOSERS: Record<string, string> = { "(": ")", "[": "]", "{": "}" };
const MAX_DEPTH = 200;

class Tokenizer {
  readonly statements: Statement[] = [];
  readonly #code: string;
  #at = 0;
  #lineStart = 0;
  #open: Statement | undefined;

  constructor(code: string) {
    this.#code = code;
  }

  /** Reads up to the bracket that closes `opener`, or to the end. In an f-string's `field`, ":" ends it too. */
  read(opener: Token | undefined, depth: number, field = false): string | undefined {
    if (depth > MAX_DEPTH) throw this.#fault("it is nested too deeply", this.#at);
    while (this.#at < this.#code.length) {
      const start = this.#at;
      TOKEN.lastIndex = start;
      const [text = "", prefix = "", quote, name] = TOKEN.exec(this.#code) ?? [];
      this.#at += text.length;
      if (text === "\n" || text === ";") {
        if (depth === 0) this.#open = undefined;
        if (text === "\n") this.#lineStart = this.#at;
      } else if (start === this.#lineStart && /^\\\s|^\f+$/.test(text)) this.#lineStart = this.#at;
      else if (quote) this.#string(quote, /[ft]/i.test(prefix), start, depth);
      else if (field && (text === "}" || text[0] === ":")) return text;
      else if (")]}".includes(text)) {
        if (text !== CLOSERS[opener?.text ?? ""]) throw this.#fault(`"${text}" closes nothing`, start);
        this.#add("other", text, start, depth - 1);
        return text;
      } else if (!/^[\s#]|^\\./s.test(text)) {
        const token = this.#add(name ? "name" : "other", text, start, depth);
        if (!name && CLOSERS[text]) this.read(token, depth + 1);
      }
    }
    if (opener) throw this.#fault(`"${opener.text}" is never closed`, opener.start);
    return undefined;
  }

  #add(kind: Token["kind"], text: string, start: number, depth: number): Token {
    if (!this.#open) {
      this.#open = { tokens: [], indent: start - this.#lineStart };
      this.statements.push(this.#open);
    }
    const token = { kind, text, start, depth };
    this.#open.tokens.push(token);
    return token;
  }

  #string(quote: string, hasFields: boolean, start: number, depth: number): void {
    const [code, first, token] = [this.#code, this.#at, this.#add("string", "", start, depth)];
    while (!code.startsWith(quote, this.#at)) {
      const character = code[this.#at++];
      if (character === undefined || (character === "\n" && quote.length === 1))
        throw this.#fault("a string is never closed", start);
      if (character === "\\" && code[this.#at] !== "{") this.#at += code.startsWith("\r\n", this.#at) ? 2 : 1;
      else if (hasFields && character === "{" && code[this.#at] === "{") this.#at++;
      else if (hasFields && character === "{") this.read(this.#add("other", "{", this.#at, depth + 1), depth + 2, true);
    }
    token.text = code.slice(first, this.#at);
    this.#at += quote.length;
  }

  #fault(problem: string, at: number): Error {
    return syntaxError("Python", problem, lineAt(this.#code, at));
  }
}

export const lineAt = (code: string, at: number): number => code.slice(0, at).split("\n").length;

/** Throws if a bracket or a string is not closed. */
export function statementsOf(code: string): Statement[] {
  const tokenizer = new Tokenizer(code);
  tokenizer.read(undefined, 0);
  return tokenizer.statements;
}
