// Tools that stand for a caller's own. They pass the gate like any other, and send the work to the caller.
import {
  checkedSchema,
  type ListingDescription,
  listingSchema,
  type Offer,
  type Task,
  type ToolDescription,
  type ToolPath,
} from "../../../protocol/callers.ts";
import { SpaceError } from "../../../protocol/errors.ts";
import { parse } from "../../../protocol/parse.ts";
import { type Listing, ToolSource } from "../../../tools/source.ts";
import type { Tool, ToolContext, Tools } from "../../../tools/tool.ts";

export type Reach = {
  ask(task: Task, context?: ToolContext): Promise<unknown>;
  /** Throws if a caller may not have these tools. */
  vet(tools: Tools): void;
};

/** An input that only the caller's schema can turn into what its tool takes. An approval shows its likeness. */
class Unchecked {
  readonly input: unknown;
  readonly toJSON: () => unknown;

  constructor(input: unknown, likeness: unknown) {
    this.input = input;
    this.toJSON = () => likeness;
  }
}

function standIn(
  { ask }: Reach,
  tool: ToolPath,
  { checks, migrates, needsApproval, inputSchema, ...described }: ToolDescription,
): Tool<unknown> {
  const validate = async (input: unknown) => {
    const { issues, value, isShownOnly } = parse(checkedSchema, await ask({ type: "check", tool, input }), "answer");
    return issues ? { issues } : { value: isShownOnly ? new Unchecked(input, value) : value };
  };
  const invoke = (type: "needsApproval" | "execute") => (checked: unknown, context: ToolContext) => {
    const input = checked instanceof Unchecked ? { input: checked.input, isUnchecked: true } : { input: checked };
    return ask({ type, tool, ...input, toolCallId: context.toolCallId, metadata: context.metadata }, context);
  };
  const standard = { version: 1, vendor: "agent-spaces", validate, jsonSchema: { input: () => inputSchema } };
  return {
    ...described,
    inputSchema: checks ? { "~standard": standard } : inputSchema,
    needsApproval: needsApproval === "function" ? (invoke("needsApproval") as () => Promise<boolean>) : needsApproval,
    migrate: migrates ? (input, from) => ask({ type: "migrate", tool, input, from }) : undefined,
    execute: invoke("execute"),
  };
}

function membersOf(reach: Reach, key: string, described: ListingDescription["tools"]): Map<string, Tool<unknown>> {
  const members = new Map(described.map(([name, tool]) => [name, standIn(reach, [key, name], tool)]));
  if (members.size > 0) reach.vet({ [key]: Object.fromEntries(members) });
  return members;
}

class StandInSource extends ToolSource {
  listing: Listing | undefined;
  readonly #reach: Reach;
  readonly #key: string;
  /** Why the caller could not load it just now. The first try need not find that out again. */
  #failure: string | undefined;

  constructor(reach: Reach, key: string, { listing, failure }: Extract<Offer, { kind: "source" }>) {
    super();
    this.#reach = reach;
    this.#key = key;
    this.#failure = failure;
    if (listing) this.#take(listing);
  }

  async load(): Promise<Listing> {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure !== undefined) throw new SpaceError("source_unavailable", failure);
    return (
      this.listing ??
      this.#take(parse(listingSchema, await this.#reach.ask({ type: "load", source: this.#key }), "answer"))
    );
  }

  async close(): Promise<void> {}

  #take({ tools, problems }: ListingDescription): Listing {
    this.listing ??= { tools: membersOf(this.#reach, this.#key, tools), problems };
    return this.listing;
  }
}

export function standIns(reach: Reach, offers: [string, Offer][]): Tools {
  const made = offers.map(([key, offer]): [string, Tools[string]] => {
    if (offer.kind === "source") return [key, new StandInSource(reach, key, offer)];
    if (offer.kind === "group") return [key, Object.fromEntries(membersOf(reach, key, offer.tools))];
    const tool = standIn(reach, [key], offer.tool);
    reach.vet({ [key]: tool });
    return [key, tool];
  });
  return Object.fromEntries(made);
}
