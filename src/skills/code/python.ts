import { ANY_POSITIONS, type Findings, syntaxError } from "./findings.ts";
import { lineAt, type Statement, statementsOf, type Token } from "./python-tokens.ts";

/** What a name stands for: another path, something of the code's own, or a variable that may hold anything. */
type Meaning = string[] | "own" | "variable";
type Scope = Map<string, Meaning>;

const BLOCKS = /^(?:def|class|if|elif|else|for|while|try|except|finally|with)$/;
const JAVASCRIPT = /^(?:const|let|var|function|export)$/;
const MAX_PATH = 4;
const MAX_HEADER = 1000;

/** A string's text is never taken for a word or a sign. */
const textOf = (token: Token | undefined): string => (token?.kind === "string" ? "" : (token?.text ?? ""));
const withoutAsync = (tokens: Token[]): Token[] => (textOf(tokens[0]) === "async" ? tokens.slice(1) : tokens);
const colonOf = (tokens: Token[]): Token | undefined => tokens.find((token) => textOf(token) === ":" && !token.depth);

function checkSyntax(code: string, statements: Statement[]): void {
  for (const [at, { tokens, indent }] of statements.entries()) {
    const [first, second] = withoutAsync(tokens);
    const refuse = (problem: string): Error => syntaxError("Python", problem, lineAt(code, tokens[0]?.start ?? 0));
    if (BLOCKS.test(textOf(first)) && !colonOf(tokens)) throw refuse(`"${first?.text}" needs a ":"`);
    if (JAVASCRIPT.test(textOf(first)) && second?.kind === "name" && !/^(?:if|in|is|or|and|not)$/.test(second.text))
      throw refuse(`"${first?.text}" is JavaScript`);
    if (BLOCKS.test(textOf(first)) && colonOf(tokens) === tokens.at(-1) && (statements[at + 1]?.indent ?? 0) <= indent)
      throw refuse("an indented block must follow");
  }
}

/** The members that follow the name at `at`, as `.name`, `["name"]` or by `getattr`, and where they end. */
function pathAt(tokens: Token[], at: number): { path: string[]; end: number } {
  const path = [textOf(tokens[at])];
  let end = at + 1;
  while (path.length < MAX_PATH) {
    const [sign, key] = [textOf(tokens[end]), tokens[end + 1]];
    const isItem = sign === "[" || (sign === "," && textOf(tokens[at - 2]) === "getattr");
    if (!key || !(sign === "." ? key.kind === "name" : isItem && key.kind === "string")) break;
    path.push(key.text);
    end += sign === "." ? 2 : 3;
  }
  return { path, end };
}

function positionsAt(tokens: Token[], open: number): number {
  if (textOf(tokens[open]) !== "(") return ANY_POSITIONS;
  const depth = (tokens[open]?.depth ?? 0) + 1;
  let count = 0;
  for (let at = open + 1; (tokens[at]?.depth ?? 0) >= depth; at++) {
    if (at > open + 1 && !(tokens[at - 1]?.depth === depth && textOf(tokens[at - 1]) === ",")) continue;
    const [first, second] = [textOf(tokens[at]), textOf(tokens[at + 1])];
    if (second === "=" || first + second === "**" || (count === 0 && first === "{")) break;
    count += first === "*" ? ANY_POSITIONS : 1;
  }
  return count;
}

/** Each name that an import statement binds, and the path that it stands for. */
function importsOf(tokens: Token[]): [name: string, path: string[]][] {
  const [from = "", names = ""] = ` ${tokens.map(textOf).join(" ")} `.replace(/^ from /, " ").split(" import ");
  const words = (text: string): string[] => text.match(/[^\s.()]+/g) ?? [];
  return names.split(",").map((part) => {
    const [imported = "", alias] = part.split(" as ");
    const path = [...(/^\s*\./.test(from) ? ["."] : []), ...words(from), ...words(imported)];
    return [words(alias ?? imported)[0] ?? "", path];
  });
}

/** Notes what a statement binds. `inner` is the scope of the function that it begins or is in. */
function bind(tokens: Token[], scope: Scope, inner: Scope, findings: Findings): void {
  const first = textOf(tokens[0]);
  if (first === "import" || first === "from") {
    for (const [name, path] of importsOf(tokens)) {
      if (path[0] === "skills" && path[1] && path[1] !== "*") findings.uses.push(path[1]);
      scope.set(name, path[0] === "tools" ? path : "own");
    }
    return;
  }
  for (const [at, { kind, text, depth }] of tokens.entries()) {
    const [before, after] = [textOf(tokens[at - 1]), textOf(tokens[at + 1])];
    if (kind !== "name" || before === ".") continue;
    if (before === "def" || before === "class") scope.set(text, "own");
    else if (first === "def" && depth === 1 && /^[(,*]$/.test(before)) inner.set(text, "own");
    else if (/^(?:for|as|lambda)$/.test(before) || (after === "=" && depth === 0)) {
      const { path, end } = pathAt(tokens, at + 2);
      const isAlias = at === 0 && tokens[2]?.kind === "name" && end === tokens.length && path[0] !== text;
      scope.set(text, isAlias ? path : "variable");
    }
  }
}

function refer(tokens: Token[], meaningOf: (name: string) => Meaning | undefined, findings: Findings): void {
  if (/^(?:import|from)$/.test(textOf(tokens[0]))) return;
  for (const [at, { kind }] of tokens.entries()) {
    if (kind !== "name" || textOf(tokens[at - 1]) === "." || textOf(tokens[at + 1]) === "=") continue;
    const { path, end } = pathAt(tokens, at);
    const [root = "", ...members] = path;
    const meaning = meaningOf(root);
    const isCalled = textOf(tokens[end]) === "(";
    if (meaning === "own" || (meaning === "variable" && !isCalled)) continue;
    const whole = Array.isArray(meaning) ? [...meaning, ...members] : path;
    findings.references.push({ path: whole, positions: positionsAt(tokens, end) });
    const argument = tokens[textOf(tokens[end + 2]) === "=" ? end + 3 : end + 1];
    if (!isCalled || argument?.kind !== "string") continue;
    if (whole.at(-1) === "load_skill") findings.uses.push(argument.text);
  }
}

export function readPython(code: string): Findings {
  const statements = statementsOf(code);
  checkSyntax(code, statements);
  const findings: Findings = { references: [], uses: [], signatures: [], exports: [] };
  const top: Scope = new Map();
  let [inner, isScript] = [top, false];
  /** Of the outermost function that is open, which may stand in an `if` or a `try`. */
  let functionIndent = Infinity;
  // One scope serves a top-level function or class and all that is in it.
  const scoped = statements.map(({ tokens: all, indent }): [Token[], Scope] => {
    const tokens = withoutAsync(all);
    const [first, name] = [textOf(tokens[0]), textOf(tokens[1])];
    const isDefinition = indent === 0 && (first === "def" || first === "class");
    if (indent === 0) inner = isDefinition ? new Map() : top;
    bind(tokens, indent === 0 ? top : inner, inner, findings);
    if (indent <= functionIndent) functionIndent = first === "def" ? indent : Infinity;
    isScript ||= functionIndent === Infinity && tokens.some((token) => /^(?:return|await)$/.test(textOf(token)));
    if (isDefinition && !name.startsWith("_")) {
      findings.exports.push(name);
      const header = code.slice(all[0]?.start, colonOf(tokens)?.start).slice(0, MAX_HEADER);
      findings.signatures.push(header.replace(/\s#[^\n"']*\n/g, " "));
    }
    return [tokens, inner];
  });
  for (const [tokens, scope] of scoped) refer(tokens, (name) => scope.get(name) ?? top.get(name), findings);
  return isScript ? { ...findings, exports: [] } : findings;
}
