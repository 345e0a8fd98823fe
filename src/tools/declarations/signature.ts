// One short line that shows how to call a tool, in as much detail as fits.
import type { DescribedTool } from "../described-tool.ts";
import { readSchema } from "./read-schema.ts";
import { type Definition, type Shape, takesNothing, type WithFields } from "./shape.ts";
import { TypeScriptPrinter } from "./typescript.ts";

const MAX_LENGTH = 400;
/** How many objects deep to go, and how many members of a union to show. */
type Detail = { depth: number; members: number };
const DETAILS: Detail[] = [
  { depth: 3, members: 50 },
  { depth: 2, members: 12 },
  { depth: 1, members: 12 },
  { depth: 1, members: 3 },
];

class SignaturePrinter extends TypeScriptPrinter {
  protected override readonly or = " | ";
  readonly #detail: Detail;
  readonly #open = new Set<Definition>();
  #depth = 0;
  #steps = 0;

  constructor(detail: Detail) {
    super();
    this.#detail = detail;
  }

  override type(shape: Shape): string {
    return ++this.#steps > MAX_LENGTH ? "…" : super.type(shape);
  }

  protected override alternatives(shape: Shape): string[] {
    const { members } = this.#detail;
    const all = shape.kind === "union" ? shape.members : [shape];
    const shown = super.alternatives({ kind: "union", members: all.slice(0, members) });
    return all.length > members ? [...shown, "…"] : shown;
  }

  protected override isUnion(shape: Shape): boolean {
    return super.isUnion(shape.kind === "named" ? shape.definition.shape : shape);
  }

  protected override named(definition: Definition): string {
    if (this.#open.has(definition)) return "…";
    this.#open.add(definition);
    const text = this.type(definition.shape);
    this.#open.delete(definition);
    return text;
  }

  protected override object({ fields }: WithFields): string {
    if (this.#depth === this.#detail.depth) return "{…}";
    this.#depth++;
    const text = fields.map((field) => this.field(field)).join(", ");
    this.#depth--;
    return `{ ${text} }`;
  }
}

export function signature({ identifier, input }: DescribedTool): string {
  const shape = readSchema(input, "input", "input");
  if (takesNothing(shape)) return `${identifier}()`;
  let text = "";
  for (const detail of DETAILS) {
    text = `${identifier}(${new SignaturePrinter(detail).type(shape)})`;
    if (text.length <= MAX_LENGTH) return text;
  }
  // Fields must go, so the required ones come first.
  if (shape.kind === "object") {
    const fields = shape.fields.toSorted((a, b) => Number(a.optional) - Number(b.optional));
    text = `${identifier}(${new SignaturePrinter({ depth: 1, members: 3 }).type({ ...shape, fields })})`;
  }
  const start = text.slice(0, MAX_LENGTH - 6).replace(/, [^,]*$/, ",");
  return `${start} …${shape.kind === "object" ? " }" : ""})`;
}
