// The variables of Claude Code, Cursor and VS Code. A bare `$NAME` stays as it is.
import { basename, sep } from "node:path";
import { settingsHome } from "../host.ts";
import type { ConfigFile, Path } from "./config-file.ts";

export type Scope = { file: ConfigFile; workspace: string; inputs: { id: string; default?: string }[] };

function lookUp(expression: string, { file, workspace, inputs }: Scope, path: Path): string {
  const places = new Map([
    ["workspaceFolder", workspace],
    ["workspaceFolderBasename", basename(workspace)],
    ["userHome", settingsHome()],
    ["pathSeparator", sep],
    ["/", sep],
  ]);
  const place = places.get(expression);
  if (place !== undefined) return place;

  const [, kind, name, fallback] = /^(?:(env|input):)?([\w.-]+?)(?::-(.*))?$/s.exec(expression) ?? [];
  if (!name) {
    // It may be part of a password.
    const shown = path[0] === "secrets" ? "…" : expression;
    throw file.fault(path, `\${${shown}} is not a variable that is known. Write \${NAME} for one of the environment.`);
  }
  // An editor would ask for an input. Here it comes from the environment.
  const variable = kind === "input" ? name.replace(/\W/g, "_").toUpperCase() : name;
  const declared = kind === "input" ? inputs.find(({ id }) => id === name)?.default : undefined;
  const value = Object.hasOwn(process.env, variable) ? process.env[variable] : undefined;
  const found = (fallback === undefined ? value : value || fallback) ?? declared;
  if (found !== undefined) return found;
  throw file.fault(
    path,
    `the environment variable ${variable} is not set. Set it, or give a default: \${${variable}:-value}.`,
  );
}

/** A copy with the variables of every text filled in. What they hold is not looked at again. */
export function expand(value: unknown, scope: Scope, path: Path): unknown {
  if (typeof value === "string")
    return value.replace(/\$\{([^{}]*)\}/g, (_, expression) => lookUp(expression, scope, path));
  if (Array.isArray(value)) return value.map((item, index) => expand(item, scope, [...path, index]));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item, scope, [...path, key])]));
}
