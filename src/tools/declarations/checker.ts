// Prints TypeScript for the type checker, which must accept every way in which a tool may be called.
import type { ReadTool } from "./read-tools.ts";
import { type Definition, hasFields, membersOf, needsNothing, type Shape, UNKNOWN, type WithFields } from "./shape.ts";
import { TypeNames } from "./type-names.ts";
import { keyOf, TypeScriptPrinter } from "./typescript.ts";

// No tool's name has a dollar sign, and a program's own types seldom do.
export const PRELUDE = `type $Returned<T, Whole = T> = [Whole] extends [null | undefined] ? any
  : 0 extends 1 & T ? any : T extends null | undefined ? T : T & Promise<Whole>
type $Observed<T> = { [Key in keyof T]: T[Key] }
`;

export class CheckerPrinter extends TypeScriptPrinter {
  protected override readonly names = new TypeNames(["Returned", "Observed", "Rest"]);
  readonly #inputNames = new TypeNames();
  #isInput = true;

  /** An interface, so that errors name it and do not list its tools. */
  protected override namespace(name: string): string {
    return `declare const ${name}: $_${name}\ninterface $_${name} {`;
  }

  protected override remark(): string {
    return "";
  }

  override type(shape: Shape): string {
    return shape.kind === "unknown" ? "any" : super.type(shape);
  }

  protected override list(item: Shape): string {
    return `${this.#isInput ? "readonly " : ""}${super.list(item)}`;
  }

  /** Lists in an input may be readonly and those in a result may not, so each side has its own definitions. */
  protected override named(definition: Definition): string {
    return this.#isInput ? `$$${this.#inputNames.of(definition)}` : `$${this.names.of(definition)}`;
  }

  protected override definitions(): string[] {
    const lines: string[] = [];
    for (const names of [this.#inputNames, this.names]) {
      this.#isInput = names === this.#inputNames;
      for (const [definition] of names.fresh())
        lines.push(`type ${this.named(definition)} = ${this.type(definition.shape)}`);
    }
    return lines;
  }

  protected override tool({ name, input, output, observed }: ReadTool, prefix: string): string {
    this.#isInput = true;
    const parameters = hasFields(input) ? this.#objectOrValues(input) : this.#whole(input);
    this.#isInput = false;
    const result = observed ? this.#sample(output) : this.type(output);
    return `${prefix}${name}${parameters}: ${result === "any" ? result : `$Returned<${result}>`}`;
  }

  #whole(input: Shape): string {
    // A choice of objects may still have properties of its own, which code can give by position.
    const others = input.kind === "unknown" || input.kind === "union" ? ", ...values: any[]" : "";
    return `(input${needsNothing(input) ? "?" : ""}: ${this.type(input)}${others})`;
  }

  /** One signature: with overloads or a union of tuples, an error is five lines long and points at the whole call. */
  #objectOrValues(input: WithFields): string {
    const whole = this.type(input);
    const [first, ...others] = input.fields;
    const labelled = others.map(({ shape }, index) => `value${index + 2}?: ${this.type(shape)}`);
    const value = `${this.type(first.shape)}${first.optional && others.length > 0 ? "|undefined" : ""}`;
    const needed = others.findLastIndex((field) => !field.optional) + 1;
    if (needed === 0)
      return `(${[`input${needsNothing(input) ? "?" : ""}: ${whole}|${value}`, ...labelled].join(", ")})`;
    const tooFew = Array.from({ length: needed }, (_, count) => count).join("|");
    return `<$Rest extends [${labelled.join(", ")}]>(input: $Rest["length"] extends ${tooFew} ? ${whole} : ${value}, ...values: $Rest)`;
  }

  /** A sample says which fields there are, but not what else they may hold. */
  #sample(shape: Shape): string {
    const [only, ...others] = membersOf(shape).filter(({ kind }) => kind !== "null");
    if (!only || others.length > 0) return "any";
    if (only.kind !== "list" && only.kind !== "object") return "any";
    if (hasFields(only) && !only.rest) {
      const fields = only.fields.map(({ name, shape }) => `${keyOf(name)}: ${this.#sample(shape)}`);
      return `$Observed<{${fields.join(", ")}}>`;
    }
    const inner = hasFields(only) ? "any" : this.#sample(("item" in only ? only.item : only.rest) ?? UNKNOWN);
    if (inner === "any") return inner;
    return only.kind === "list" ? `${inner}[]` : `Record<string, ${inner}>`;
  }
}
