// What a user may give as a tool. The remote client shares this, so it uses only web APIs.
import { SpaceError } from "../protocol/errors.ts";
import type { Tool } from "./tool.ts";

export function checkTool(name: string, given: unknown): Tool<unknown> {
  const refuse = (problem: string): SpaceError => new SpaceError("invalid_tool", `The tool "${name}" ${problem}`);
  const { execute, inputSchema, needsApproval, version, migrate } = Object(given) as Record<string, unknown>;
  if (typeof execute !== "function") {
    throw refuse("has no execute function. Write it as tool({ description, inputSchema, execute }).");
  }
  if (inputSchema !== undefined && Object(inputSchema) !== inputSchema) {
    throw refuse("has an inputSchema that is neither JSON Schema nor a Standard Schema.");
  }
  if (inputSchema === undefined && "parameters" in Object(given)) {
    throw refuse('has "parameters", which would not be checked. Name it inputSchema.');
  }
  if (!["undefined", "boolean", "function"].includes(typeof (needsApproval ?? undefined))) {
    throw refuse("has a needsApproval that is neither a boolean nor a function of the input.");
  }
  if (migrate !== undefined && typeof migrate !== "function") {
    throw refuse("has a migrate that is not a function. Write it as (oldInput, oldVersion) => newInput.");
  }
  if (version !== undefined && typeof version !== "string" && !Number.isFinite(version)) {
    throw refuse("has a version that is neither a string nor a number.");
  }
  return given as Tool<unknown>;
}

export const isGroup = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" &&
  value !== null &&
  typeof Reflect.get(value, "execute") !== "function" &&
  Object.values(value).some((member) => Object(member).execute);
