/** The entries that the command line names, or all of them if it names none. */
export function choose<Entry extends readonly [string, unknown]>(entries: Entry[], words: string[]): Entry[] {
  const names = entries.map(([name]) => name);
  const unknown = words.find((word) => !names.includes(word));
  if (unknown !== undefined) throw new Error(`Nothing is named "${unknown}". Choose from: ${names.join(", ")}.`);
  return entries.filter(([name]) => words.length === 0 || words.includes(name));
}
