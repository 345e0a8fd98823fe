// The options that every command that makes a space shares.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { createSpaces, type Mount, type Space, SpaceError, type Tools } from "../index.ts";
import { messageOf } from "../protocol/errors.ts";

export type SpaceFlags = { tools?: string; mount?: string[]; timeout?: number; json?: boolean };

/** A file's text, or stdin's for "-". */
export async function readInput(file: string): Promise<string> {
  const bytes = await (file === "-" ? buffer(process.stdin) : readFile(file)).catch((error) => {
    throw new SpaceError(
      "invalid_options",
      `Cannot read ${file}: ${error.code === "ENOENT" ? "there is no such file." : messageOf(error)}`,
    );
  });
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SpaceError(
      "invalid_options",
      `${file === "-" ? "The input" : file} is not UTF-8 text. Save it as UTF-8.`,
    );
  }
}

function parseMount(text: string): Mount {
  const [, source, target, mode] = /^(.+?):([^:]+)(?::(rw|ro))?$/.exec(text) ?? [];
  if (source && target && !/^r[wo]$/.test(target) && !source.includes(":/"))
    return { source, target, writable: mode === "rw" };
  throw new SpaceError(
    "invalid_options",
    `--mount takes SOURCE:TARGET or SOURCE:TARGET:rw, such as ./data:/workspace/data, not "${text}".`,
  );
}

async function loadTools(file: string): Promise<Tools> {
  if (!existsSync(file))
    throw new SpaceError("invalid_options", `Cannot load tools from ${file}: there is no such file.`);
  const module = await import(pathToFileURL(resolve(file)).href).catch((error) => {
    const fix =
      error.code === "ERR_UNKNOWN_FILE_EXTENSION"
        ? " This Node cannot load TypeScript: use a .mjs file, Node 22.18 or later, or `bunx --bun agent-spaces`."
        : "";
    throw new SpaceError("invalid_options", `Cannot load tools from ${file}: ${messageOf(error)}.${fix}`);
  });
  if (module.default) return module.default;
  throw new SpaceError(
    "invalid_options",
    `${file} has no default export. Write: export default { name: tool({ ... }) }`,
  );
}

/** Runs `use` in a new space, which Ctrl-C closes. */
export async function withSpace<Value>(
  { tools, mount = [], timeout }: SpaceFlags,
  use: (space: Space) => Promise<Value>,
): Promise<Value> {
  const options = {
    tools: tools === undefined ? undefined : await loadTools(tools),
    mounts: mount.map(parseMount),
    limits: { timeout },
  };
  const spaces = createSpaces({ pool: 0 });
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void spaces.close());
  try {
    return await use(await spaces.create(options));
  } finally {
    await spaces.close();
  }
}
