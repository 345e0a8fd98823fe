import type { Contestant, Lane, Language, Row } from "./types.ts";

/** Those that can call tools from one language only. */
export const onlyLanguage: Partial<Record<Contestant, Language>> = {
  utcp: "typescript",
  codemode: "typescript",
  "just-bash": "typescript",
  monty: "python",
  pyodide: "python",
};

export function languagesOf(row: Row): Language[] {
  return Object.keys(row.targets) as Language[];
}

export function lanesOf(row: Row): Lane[] {
  return row.contestants.flatMap((contestant) => {
    const only = onlyLanguage[contestant];
    return (only ? [only] : languagesOf(row)).map((language) => ({ contestant, language }));
  });
}
