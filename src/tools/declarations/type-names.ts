// Gives definitions their names: one for all that are equal, and never one that means something else.
import type { Definition } from "./shape.ts";

const MAX_COMPARISONS = 1_000_000;

/** TypeScript's global types up to ES2023, and the capitalized names that Python's declarations rely on. */
const BUILT_IN = new RegExp(
  `^(?:(?:Readonly|Weak)?(?:Array|Map|Set)|(?:Big)?(?:Int|Uint|Float)\\d+(?:Clamped)?Array|(?:Shared)?ArrayBuffer|
  (?:Aggregate|Eval|Range|Reference|Syntax|Type|URI)?Error|(?:Async)?(?:Generator(?:Function)?|Iterable|Iterator)|
  Atomics|BigInt|Boolean|DataView|Date|FinalizationRegistry|Function|Intl|JSON|Math|Number|Object|Promise|Proxy|
  Reflect|RegExp|String|Symbol|WeakRef|Awaited|Capitalize|Uncapitalize|Lowercase|Uppercase|Exclude|Extract|NoInfer|
  NonNullable|Omit|Partial|Pick|Readonly|Record|Required|(?:Constructor)?Parameters|(?:Instance|Return|This)Type|
  OmitThisParameter|ThisParameterType|(?:Callable|Newable)Function|(?:Concat|Flat|TemplateStrings)Array|IArguments|
  (?:Async)?Disposable|ErrorOptions|Import(?:Meta|Attributes|Assertions|CallOptions)|PropertyKey|WeakKey(?:Types)?|
  (?:Typed)?PropertyDescriptor(?:Map)?|ProxyHandler|Any|List|Literal|NoReturn|NotRequired|TypeAlias|TypedDict|True|False|None|
  (?:Array|ArrayBuffer|BigInt|Iterator|Promise|RegExp)\\w*(?:Like|View|Types|Result|Options|Object|Array)|
  \\w+(?:Constructor|Iterator|IteratorObject|IteratorReturn|Decorator|DecoratorContext)|Decorator\\w+|ClassAccessor\\w+)$`.replace(
    /\s/g,
    "",
  ),
);

/** A definition's own text, and apart from it the definitions that it mentions. */
type Outline = { text: string; mentions: Definition[] };

export class TypeNames {
  /** One of each kind. */
  readonly #named = new Map<Definition, string>();
  readonly #fresh: [Definition, string][] = [];
  readonly #taken: Set<string>;
  readonly #nextNumbers = new Map<string, number>();
  readonly #byText = new Map<string, Definition[]>();
  readonly #outlines = new WeakMap<Definition, Outline>();
  readonly #equals = new WeakMap<Definition, Definition>();
  #wasted = 0;

  constructor(taken: Iterable<string> = []) {
    this.#taken = new Set(taken);
  }

  unused(hint: string): string {
    const words = hint.slice(0, 80).match(/[A-Za-z\d]+/g) ?? [];
    const joined = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join("");
    const base = joined.replace(/^(?![A-Z])/, "Type");
    let name = BUILT_IN.test(base) ? `${base}_` : base;
    let number = this.#nextNumbers.get(base) ?? 2;
    while (this.#taken.has(name)) name = `${base}${number++}`;
    this.#nextNumbers.set(base, number);
    this.#taken.add(name);
    return name;
  }

  of(given: Definition): string {
    const definition = this.#equals.get(given) ?? given;
    const known = this.#named.get(given) ?? this.#named.get(definition);
    if (known) return known;
    const { text } = this.#outline(definition);
    const alike = this.#byText.get(text) ?? [];
    const equal = alike.find((other) => this.#wasted < MAX_COMPARISONS && this.#unify(definition, other));
    if (equal) return this.#named.get(equal) ?? "";
    const name = this.unused(definition.hint);
    this.#named.set(definition, name);
    this.#fresh.push([definition, name]);
    this.#byText.set(text, alike);
    alike.push(definition);
    return name;
  }

  /** Those that were named since the last time, in order, and those that printing them names in turn. */
  *fresh(): Generator<[Definition, string]> {
    yield* this.#fresh;
    this.#fresh.length = 0;
  }

  #outline(definition: Definition): Outline {
    const known = this.#outlines.get(definition);
    if (known) return known;
    const mentions: Definition[] = [];
    const text = JSON.stringify(definition, (key, value) => (key === "definition" ? void mentions.push(value) : value));
    this.#outlines.set(definition, { text, mentions });
    return { text, mentions };
  }

  /** Two are equal if their texts are, and so are all that they mention, pair by pair. */
  #unify(definition: Definition, other: Definition): boolean {
    const pairs = new Map([[definition, other]]);
    const differs = ([ours, theirs]: [Definition, Definition]): boolean => {
      const [left, right] = [this.#outline(ours), this.#outline(theirs)];
      if (left.text !== right.text) return true;
      return left.mentions.some((mention, index) => {
        const counterpart = right.mentions[index] ?? mention;
        if (!pairs.has(mention)) pairs.set(mention, counterpart);
        return pairs.get(mention) !== counterpart;
      });
    };
    for (const pair of pairs) {
      if (!differs(pair)) continue;
      this.#wasted += pairs.size;
      return false;
    }
    for (const [ours, theirs] of pairs) this.#equals.set(ours, this.#equals.get(theirs) ?? theirs);
    return true;
  }
}
