import { COLOUR, ESCAPE, type Finder, kindOf, matchesAt, type Span, source } from "./finder.ts";

const fold = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

const PAINT = `(?:${COLOUR}){0,3}`;
const QUOTE = source`\\?["'\x60]`;
/** A longer string is hidden in pieces of this length, so that a stream need not keep it back. */
const PIECE = 1000;

const OPENING = new RegExp(
  source`(?:[bru](?=["']))?(${QUOTE})|(?:[\w.]{1,40}(?:\(\d{1,9}\) )?)?[[{]|[\w.]{0,40}\(`,
  "y",
);
/** A number, or as in YAML and logs whatever stands before the next field. */
const BARE = new RegExp(
  source`(?!(?:null|None|undefined|true|false|True|False)\b)
    (?:(?! [\w.-]{1,40}=|\\[nr])[^,;&"}\])\x1b\r\n]){1,${String(PIECE)}}(?<!\s)`,
  "y",
);
/** Inside an object or a list: a colour, a key, a string's quote, a bracket, a number or a word. */
const NESTED = new RegExp(
  source`${COLOUR}|\\[nrt]|(?:${QUOTE}[^"'\\\r\n]{0,100}${QUOTE}|\w{1,100})${PAINT} ?(?::(?!\d\d)|=)
    |(${QUOTE})|([[{(])|([\]})])|(-?\d[\w.:+-]{0,100})|\w{1,100}`,
  "g",
);

function stringBody(quote: string): RegExp {
  const mark = quote.slice(-1);
  // In JSON that is itself a JSON string, every backslash is doubled.
  const escaped = quote === mark ? source`\\.` : source`\\\\\\?.|\\[^${mark}\r\n]`;
  return new RegExp(source`(?:[^${mark}\\\r\n]|${escaped}){0,${String(PIECE)}}`, "y");
}
const STRING_BODIES = new Map(['"', "'", "`", '\\"', "\\'", "\\`"].map((quote) => [quote, stringBody(quote)]));

/** The keys whose values are personal, whatever they look like. */
export class Fields {
  readonly kinds: string[];
  readonly #kinds: Map<string, string>;
  readonly #key: RegExp;

  constructor(names: readonly string[]) {
    // What is printed seldom shows the way to a key, so `user.name` covers every `name`.
    const lastKeys = names.map((name) => name.split(".").findLast(fold) ?? name);
    this.#kinds = new Map([...names, ...lastKeys].map((name) => [fold(name), kindOf(name)]));
    this.kinds = [...this.#kinds.values()];
    const spelt = [...this.#kinds.keys()].map((name) => [...name].join("[ _.-]?")).join("|");
    this.#key = new RegExp(
      source`(?:=>?|:)(?<=(?<![\w-](?<!${ESCAPE}))_{0,2}(${spelt})(?:${QUOTE})?${PAINT} ?(?:=>?|:))
        (?![=:>])${PAINT}[ \t]{0,40}${PAINT}`,
      "gi",
    );
  }

  /** Gives the kind of the innermost named key on the way to a leaf. It serves one value, whose keys repeat. */
  kindFinder(): (path: readonly string[]) => string | undefined {
    const kinds = new Map<string, string | undefined>();
    const kindOfKey = (key: string): string | undefined =>
      (kinds.has(key) ? kinds : kinds.set(key, this.#kinds.get(fold(key)))).get(key);
    return (path) => {
      const key = path.findLast(kindOfKey);
      return key && kindOfKey(key);
    };
  }

  /** Finds their values in JSON, and in what Python and JavaScript print. It serves one text or stream. */
  finder(): Finder {
    const reader = new ValueReader();
    return (text, from, to, spans) => {
      let at = from;
      while (at < to) {
        if (reader.isInside) {
          at = reader.next(text, at, to, spans);
          continue;
        }
        this.#key.lastIndex = at;
        const key = this.#key.exec(text);
        if (!key || key.index >= to) return to;
        const kind = this.#kinds.get(fold(key[1] as string)) ?? (this.kinds[0] as string);
        at = reader.open(kind, text, this.#key.lastIndex, spans);
      }
      return at;
    };
  }
}

/** Reads one field's value, which may span many pieces of a stream. Each method returns the place that it reached. */
class ValueReader {
  #kind = "";
  #depth = 0;
  #quote = "";

  get isInside(): boolean {
    return this.#depth > 0 || this.#quote !== "";
  }

  open(kind: string, text: string, start: number, spans: Span[]): number {
    this.#kind = kind;
    OPENING.lastIndex = start;
    const opening = OPENING.exec(text);
    if (opening) {
      if (opening[1]) this.#quote = opening[1];
      else this.#depth = 1;
      return OPENING.lastIndex;
    }
    if (!matchesAt(BARE, text, start)) return start;
    spans.push({ start, end: BARE.lastIndex, kind });
    return BARE.lastIndex;
  }

  next(text: string, at: number, to: number, spans: Span[]): number {
    if (this.#quote) return this.#string(text, at, spans);
    NESTED.lastIndex = at;
    const match = NESTED.exec(text);
    if (!match || match.index >= to) return to;
    const [, quote, opens, closes, number] = match;
    if (quote) this.#quote = quote;
    else if (opens) this.#depth++;
    else if (closes) this.#depth--;
    else if (number) spans.push({ start: match.index, end: NESTED.lastIndex, kind: this.#kind });
    return NESTED.lastIndex;
  }

  #string(text: string, start: number, spans: Span[]): number {
    const body = STRING_BODIES.get(this.#quote) as RegExp;
    matchesAt(body, text, start);
    const end = body.lastIndex;
    if (end > start) spans.push({ start, end, kind: this.#kind });
    const closing = text.startsWith(this.#quote, end) ? this.#quote.length : 0;
    if (closing || end - start < PIECE) this.#quote = "";
    return end + closing;
  }
}
