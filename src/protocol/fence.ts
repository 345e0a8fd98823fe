// Models send code in a Markdown fence, and spell its language in many ways.
export type Language = "typescript" | "python" | "bash";

const SPELLINGS: [RegExp, Language][] = [
  [/^(?:typescript|javascript|[tj]sx?|node|bun)$/i, "typescript"],
  [/^(?:python|py)3?$/i, "python"],
  [/^(?:bash|sh|shell)$/i, "bash"],
];

const FENCE = /^\s*(`{3,}|~{3,})([\w+-]*) *\r?\n/;

export const languageNamed = (name: unknown): Language | undefined =>
  SPELLINGS.find(([pattern]) => typeof name === "string" && pattern.test(name))?.[1];

export const languageOfFence = (code: string): Language | undefined => languageNamed(FENCE.exec(code)?.[2]);

export function withoutFence(code: string): string {
  const [opening, fence] = FENCE.exec(code) ?? [];
  const trimmed = fence ? code.trimEnd() : "";
  return opening && fence && trimmed.endsWith(fence) ? trimmed.slice(opening.length, -fence.length) : code;
}
