import { SpaceError } from "../../protocol/errors.ts";

/** A name that the code does not define, with the members that it takes of it: `["github", "list_issues"]`. */
export type Reference = {
  path: string[];
  /** How many values it may be given by position. */
  positions: number;
};

/** What reading a skill's code shows. */
export type Findings = { references: Reference[]; uses: string[]; signatures: string[]; exports: string[] };

/** The `positions` of a function that is passed on, or called with a list of unknown length. */
export const ANY_POSITIONS = 1000;

export function syntaxError(language: string, problem: string, line: number | undefined): SpaceError {
  const fault = `The code is not valid ${language}, so it was not saved: ${problem}${line ? ` (line ${line})` : ""}.`;
  return new SpaceError("invalid_skill", `${fault} Fix it, or give its language.`);
}
