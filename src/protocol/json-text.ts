// Wording for faults in JSON that people and models write.

export function placeIn(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

/** From the parser's name for it: "CommaExpected" is "comma expected". */
export const describeJsonFault = (name: string): string => name.replace(/(?<=.)[A-Z]/g, " $&").toLowerCase();
