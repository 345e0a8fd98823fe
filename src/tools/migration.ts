// Carries the arguments of code that was written against an older version of a tool over to the present one.
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import { isRecord } from "../protocol/record.ts";
import { breakingChanges, fieldsOf } from "./changes.ts";
import type { Contract } from "./contract.ts";
import type { Entry } from "./entry.ts";
import { Parameters } from "./parameters.ts";

/** What a call may have been written against. */
export type Authorship = {
  /** That of the skill that makes the call. */
  own: Contract | undefined;
  /** Those of the skills whose code was handed out as text, and so may be what is running. */
  possible: Contract[];
};

/** Whether the tool's `migrate` applies to code that was written against `contract`. */
export function isMigrated(contract: Contract, entry: Entry): boolean {
  const { migrate, version } = entry.tool;
  if (!migrate || !contract.input) return false;
  const [old, now] = [String(contract.version ?? ""), String(version ?? "")];
  if (old === now) return breakingChanges(contract, entry).input.length > 0;
  // A migration leads forward only. Names such as "beta" have no order.
  const haveOrder = [old, now].every((text) => /^v?\d/.test(text));
  return !haveOrder || old.localeCompare(now, "en", { numeric: true }) < 0;
}

/** The input as the old version would have got it, with its order of parameters and its defaults. */
function oldInput({ input: schema = {} }: Contract, entry: Entry, args: CallArguments): unknown {
  const refuse = (problem: string): Error =>
    new SpaceError("invalid_arguments", `Wrong arguments for the older version of ${entry.identifier}: ${problem}.`);
  const input = new Parameters(undefined, false, schema).bind(refuse, args);
  if (!isRecord(input)) return input;
  const properties = Object.entries(Object(schema.properties)) as [string, { default?: unknown } | null][];
  const defaults = properties.flatMap(([name, field]) =>
    field?.default !== undefined && (input[name] ?? null) === null ? [[name, structuredClone(field.default)]] : [],
  );
  return { ...input, ...Object.fromEntries(defaults) };
}

async function migrate(contract: Contract, entry: Entry, input: unknown): Promise<CallArguments> {
  try {
    // It may have changed the input in place.
    return [[(await entry.tool.migrate?.(input as never, contract.version)) ?? input]];
  } catch (error) {
    const problem = `The migrate function of ${entry.identifier} failed, so the tool did not run`;
    throw new SpaceError("tool_failed", `${problem}: ${messageOf(error)}`);
  }
}

const succeeds = (act: () => unknown): Promise<boolean> =>
  Promise.resolve()
    .then(act)
    .then(
      (value) => value !== false,
      () => false,
    );

/** Whether arguments suit the old version and not the present one, which may just ignore a field that it has lost. */
async function fitsOnlyOld(contract: Contract, entry: Entry, args: CallArguments): Promise<boolean> {
  const given = Object.keys(Object(oldInput(contract, entry, args)));
  const [old, now] = [new Set(fieldsOf(contract.input)), new Set(fieldsOf(entry.input))];
  const required = [contract.input?.required ?? []].flat();
  if (!given.every((field) => old.has(field)) || !required.every((field) => given.includes(String(field))))
    return false;
  const named = [args[0][0], args[1]].flatMap((part) => (isRecord(part) ? Object.keys(part) : []));
  return named.some((field) => old.has(field) && !now.has(field)) || !(await succeeds(() => entry.read(args, true)));
}

/** The arguments for the present version: migrated if they are an older skill's, and else as they came. */
export async function presentArguments(entry: Entry, args: CallArguments, by: Authorship): Promise<CallArguments> {
  if (by.own) return isMigrated(by.own, entry) ? migrate(by.own, entry, oldInput(by.own, entry, args)) : args;
  for (const contract of by.possible) {
    if (breakingChanges(contract, entry).input.length === 0) continue;
    if (await succeeds(() => fitsOnlyOld(contract, entry, args)))
      return migrate(contract, entry, oldInput(contract, entry, args));
  }
  return args;
}
