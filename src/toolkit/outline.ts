// Many tools in a few lines: enough to know what to search for.

const MAX_TOKENS = 240;

/** Errs on the high side, also for names that are not words. A real tokenizer is 30 MB. */
const estimateTokens = (text: string): number => text.match(/[A-Za-z][a-z]{0,3}|\d{1,2}|[^ ]/g)?.length ?? 0;

/** As many of the items as fit, in order. */
function fitting(items: string[], tokens: number): string[] {
  let left = tokens;
  const end = items.findIndex((item) => {
    left -= estimateTokens(item) + 1;
    return left < 0;
  });
  return end < 0 ? items : items.slice(0, end);
}

export function listOf(items: string[], tokens: number): string {
  const shown = fitting(items, tokens);
  const more = items.length - shown.length;
  return [...shown, ...(more > 0 ? [`and ${more} more`] : [])].join(", ");
}

/** The names themselves if they all fit, else the words that they use most. */
function summarize(names: string[], tokens: number): string {
  if (fitting(names, tokens).length === names.length) return names.join(", ");
  const counts = new Map<string, number>();
  for (const name of names) {
    for (const word of name.match(/\p{L}\p{Ll}{2,}|\p{Lu}{3,}(?!\p{Ll})|\p{Lo}+/gu) ?? [])
      counts.set(word.toLowerCase(), (counts.get(word.toLowerCase()) ?? 0) + 1);
  }
  const words = [...counts].sort((a, b) => b[1] - a[1]).map(([word]) => word);
  const shown = fitting(words, tokens);
  return shown.length > 0 ? `names with ${shown.join(" ")}` : "";
}

export function outline(identifiers: string[], namespaces: string[]): string {
  const groups = new Map(["", ...namespaces].map((namespace) => [namespace, [] as string[]]));
  for (const identifier of identifiers) {
    const dot = identifier.indexOf(".");
    groups.get(identifier.slice(0, Math.max(dot, 0)))?.push(identifier.slice(dot + 1));
  }
  if (groups.get("")?.length === 0) groups.delete("");
  const headings = Array.from(groups, ([name, { length }]) => `${name ? `${name}.*` : "global"} (${length})`);
  // With no room for a few words on each, the namespaces' own names say the most.
  const share = Math.floor((MAX_TOKENS - estimateTokens(headings.join(":\n"))) / groups.size);
  if (share < 8) {
    const globals = groups.has("") ? `${headings[0]}\n` : "";
    return `${globals}Namespaces: ${listOf(namespaces, MAX_TOKENS)}`;
  }
  return Array.from(groups.values(), (names, at) => [headings[at], summarize(names, share)])
    .map((parts) => parts.filter(Boolean).join(": "))
    .join("\n");
}
