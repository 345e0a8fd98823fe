// The options that every command that makes a space shares.
import { Console } from "node:console";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import { IS_WINDOWS, settingsHome } from "../host.ts";
import type { Mount, Space, SpaceOptions, Tools } from "../index.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { ToolSource } from "../tools/source.ts";
import type { BackendFlags } from "./backend-flags.ts";
import { DEFAULT_CONFIG, distrustNewConfig } from "./planted-config.ts";
import { writeGuestText } from "./terminal.ts";

export type SpaceFlags = BackendFlags & {
  config?: string;
  tools?: string;
  mount?: string[];
  timeout?: number;
  json?: boolean;
};

/** An MCP client starts its servers with no shell, so nothing else would read `~`. */
const fromHome = (path: string | undefined): string | undefined => path?.replace(/^~(?=[\\/])/, settingsHome);

function parseMount(text: string): Mount {
  const [, source, target, mode] = /^(.+?):([^:]+)(?::(rw|ro))?$/.exec(fromHome(text) ?? "") ?? [];
  if (source && target && !/^r[wo]$/.test(target) && !source.slice(IS_WINDOWS ? 2 : 0).includes(":/"))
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

/** The configuration file's options with the flags' on top. Its servers are ended afterwards. */
export async function withOptions<Value>(
  flags: SpaceFlags,
  use: (options: SpaceOptions) => Promise<Value>,
  reading?: { keepsGoing: boolean },
): Promise<Value> {
  // What a tool prints is no result, and often holds a guest's text.
  const write = (text: string, _: unknown, done: () => void): void => {
    writeGuestText(process.stderr, text);
    done();
  };
  globalThis.console = new Console(new Writable({ write, decodeStrings: false }));
  const file = fromHome(flags.config) ?? (existsSync(DEFAULT_CONFIG) ? DEFAULT_CONFIG : undefined);
  const config: SpaceOptions =
    file === undefined ? {} : await (await import("../config/load-config.ts")).loadConfig(file, reading);
  const module = fromHome(flags.tools);
  const own = module === undefined ? {} : await loadTools(module);
  const twice = Object.keys(own).find((name) => Object.hasOwn(config.tools ?? {}, name));
  if (twice) throw new SpaceError("invalid_options", `Both ${file} and ${flags.tools} name "${twice}". Rename one.`);
  const tools = { ...config.tools, ...own };
  const mounts = [...(config.mounts ?? []), ...(flags.mount ?? []).map(parseMount)];
  distrustNewConfig(mounts);
  try {
    return await use({
      ...config,
      tools,
      mounts,
      limits: { ...config.limits, timeout: flags.timeout ?? config.limits?.timeout },
    });
  } finally {
    await Promise.allSettled(Object.values(tools).map((source) => source instanceof ToolSource && source.close()));
  }
}

/** Runs `use` in a new space, which Ctrl-C closes. `file` is where its work was read from. */
export function withSpace<Value>(
  flags: SpaceFlags,
  file: string | undefined,
  use: (space: Space) => Promise<Value>,
): Promise<Value> {
  return withOptions(flags, async (options) => {
    const [{ ownSpaces }, { askInTerminal }] = await Promise.all([import("./own-spaces.ts"), import("./ask.ts")]);
    const onApproval = askInTerminal({ stdinIsProgram: file === "-" });
    const space = await ownSpaces(flags).create({ ...options, onApproval });
    for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void space.close());
    for (const problem of await space.tools.problems()) writeGuestText(process.stderr, `${problem}\n`);
    return use(space).finally(() => space.close());
  });
}
