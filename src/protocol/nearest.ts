const fold = (name: string): string => name.toLowerCase().replace(/[-_.]/g, "");

/** Edit distance in which swapping two neighbours is one edit. */
function distance(a: string, b: string): number {
  let older: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const replace = (previous[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1);
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? (older[j - 2] ?? i) + 1 : replace;
      row[j] = Math.min(replace, swap, (previous[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1);
    }
    [older, previous] = [previous, row];
  }
  return previous[b.length] ?? 0;
}

/** Whether two names differ by no more than a slip of the hand, letter case or separators. */
export function isMisspelling(name: string, of: string): boolean {
  const [a, b] = [fold(name), fold(of)];
  return a === b || (b.length > 4 && Math.abs(a.length - b.length) <= 1 && distance(a, b) <= 1);
}

/** Up to three choices that `name` may have meant, closest first. */
export function nearestNames(name: string, choices: Iterable<string>): string[] {
  const wanted = fold(name.slice(0, 128));
  const allowed = Math.max(1, Math.floor(wanted.length / 3));
  const scored: [string, number][] = [];
  for (const choice of choices) {
    const folded = fold(choice);
    const edits = Math.abs(folded.length - wanted.length) > allowed ? Infinity : distance(wanted, folded);
    const overlaps = Math.min(wanted.length, folded.length) > 2 && (folded.includes(wanted) || wanted.includes(folded));
    if (edits <= allowed) scored.push([choice, edits]);
    else if (overlaps) scored.push([choice, allowed + Math.abs(folded.length - wanted.length)]);
  }
  return scored
    .sort((a, b) => a[1] - b[1])
    .slice(0, 3)
    .map(([choice]) => choice);
}

/** A sentence that suggests the nearest choices, or else lists the first few. */
export function suggest(name: string, choices: readonly string[], nearest = nearestNames(name, choices)): string {
  if (nearest.length > 0) return `Did you mean ${nearest.map((choice) => `"${choice}"`).join(" or ")}?`;
  if (choices.length === 0) return "There are none to choose from.";
  return `Choose from ${choices.slice(0, 15).join(", ")}${choices.length > 15 ? ` and ${choices.length - 15} more` : ""}.`;
}
