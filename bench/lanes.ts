import type { Contestant, Lane, Language, Row } from "./types.ts";

export function isIsolate(contestant: Contestant): boolean {
  return contestant === "utcp" || contestant === "codemode";
}

export function languagesOf(row: Row): Language[] {
  return Object.keys(row.targets) as Language[];
}

export function lanesOf(row: Row): Lane[] {
  return row.contestants.flatMap((contestant) => {
    const languages: Language[] = isIsolate(contestant) ? ["typescript"] : languagesOf(row);
    return languages.map((language) => ({ contestant, language }));
  });
}
