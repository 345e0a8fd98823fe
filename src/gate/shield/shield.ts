// What happens to secrets and personal data at each border: into a tool, back to the code, and out to the model.
import { mapLeaves } from "../../protocol/map-leaves.ts";
import { refuseTokens } from "../../protocol/skills.ts";
import { decodeValue, encodeValue, Sealed } from "../../protocol/values.ts";
import type { Entry } from "../../tools/entry.ts";
import { toolMatcher } from "../../tools/tool-rules.ts";
import type { PersonalData, Tally } from "../pii/personal-data.ts";
import type { TextFilter } from "./masker.ts";
import { type Secrets, type Swap, unmasking } from "./secrets.ts";

/** Nothing in such a value can end a string or start a command, in any of the three languages. */
const INERT = /^[\p{L}\p{M}\p{N} @._+:,=()/-]+$/u;

const NOT_AN_INDEX = /(?<![\w)\]](?<!\\[nrt]))\[\w{1,100}\]/g;

const UNCHANGED: TextFilter = { push: (text) => text, end: () => "" };

export class Shield {
  readonly secrets: Secrets | undefined;
  readonly personal: PersonalData | undefined;
  /** The same, if it is kept from the code too. */
  readonly #strict: PersonalData | undefined;
  readonly #swaps = new WeakMap<Entry, Swap | undefined>();

  constructor(secrets?: Secrets, personal?: PersonalData) {
    this.secrets = secrets;
    this.personal = personal;
    this.#strict = personal?.mode === "strict" ? personal : undefined;
  }

  get isIdle(): boolean {
    return !this.secrets && !this.personal;
  }

  /** A call's arguments, with the values that this tool may have. */
  toTool<Arguments>(entry: Entry, args: Arguments): Arguments {
    if (this.isIdle) return args;
    if (entry.isBuiltIn && entry.name === "save_skill") return this.#toSkill(args);
    // A built-in acts inside the space, so it gets nothing that the code may not have.
    if (entry.isBuiltIn) return entry.name === "execute_code" ? args : this.toWorkspace(args);
    const unmasked = this.#swapFor(entry)?.in(args) ?? args;
    return (this.personal?.revealValue(unmasked) ?? unmasked) as Arguments;
  }

  /** What a model writes to the space's files. Where the code may see personal data, tokens stand for it. */
  toWorkspace<Value>(value: Value): Value {
    return this.personal && !this.#strict ? (this.personal.revealValue(value) as Value) : value;
  }

  /** The same for code, where a value must stay text. */
  toProgram(code: string): string {
    const personal = this.personal;
    if (!personal || this.#strict) return code;
    return code.replace(NOT_AN_INDEX, (token) => personal.reveal(token, (value) => INERT.test(value)));
  }

  /** A result, an error or a logged line as the code may see it. Throws if it cannot cross. */
  toCode(value: unknown, entry: Entry | undefined, tally?: Tally): unknown {
    // What a built-in gives, the code can read anyway, and hiding it would corrupt a file that is written back.
    if (this.isIdle || value === undefined || entry?.isBuiltIn) return value;
    if (value instanceof Uint8Array) return this.#plainToCode(value, tally);
    // What is checked is what is sent, whatever its getters would give a second time.
    const encoded = encodeValue(value);
    const mayHoldSecret = this.secrets && (encoded.tagged || this.secrets.areIn(encoded.json));
    if (mayHoldSecret || this.#strict) return this.#plainToCode(decodeValue(encoded), tally);
    if (this.personal?.hasFields) this.personal.learn(decodeValue(encoded));
    return new Sealed(encoded);
  }

  /** A value that has crossed, as the user may see it. */
  toUser(value: unknown): unknown {
    return this.secrets ? this.secrets.masking.in(value) : value;
  }

  /** The same for a model, or for history. */
  toModel(value: unknown, tally?: Tally): unknown {
    const masked = this.toUser(value);
    return this.personal ? this.personal.hideValue(masked, tally) : masked;
  }

  /** A record of our own, such as an error: its keys are not data, and so no named field. */
  textsToModel<Value>(record: Value, tally?: Tally): Value {
    if (this.isIdle) return record;
    const hide = (text: string): unknown => this.toModel(text, tally);
    return mapLeaves(record, (leaf, path) => (path && typeof leaf === "string" ? hide(leaf) : leaf)) as Value;
  }

  streamToModel(tally: Tally): TextFilter | undefined {
    if (this.isIdle) return undefined;
    const first = this.secrets?.masking.text.stream() ?? UNCHANGED;
    const second = this.personal?.stream(tally) ?? UNCHANGED;
    return { push: (text) => second.push(first.push(text)), end: () => second.push(first.end()) + second.end() };
  }

  reveal(text: string): string {
    return this.personal?.reveal(text) ?? text;
  }

  /** Other spaces read a skill, so it holds neither personal data nor the tokens for it. */
  #toSkill<Arguments>(args: Arguments): Arguments {
    const { personal } = this;
    if (personal) mapLeaves(args, (leaf) => typeof leaf === "string" && refuseTokens({ code: personal.hide(leaf) }));
    return args;
  }

  #plainToCode(value: unknown, tally: Tally | undefined): unknown {
    const masked = this.toUser(value);
    if (this.#strict) return this.#strict.hideValue(masked, tally);
    this.personal?.learn(masked);
    return masked;
  }

  #swapFor(entry: Entry): Swap | undefined {
    if (!this.#swaps.has(entry)) {
      const named = this.secrets?.all.filter(({ tools }) => toolMatcher(tools)(entry)) ?? [];
      this.#swaps.set(entry, named.length > 0 ? unmasking(named) : undefined);
    }
    return this.#swaps.get(entry);
  }
}
