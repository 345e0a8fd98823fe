// Gives Bun the module `tools` and the skills, and has the host rewrite the modules that call tools.
import { MAX_REWRITE_BYTES } from "../../../src/protocol/layout.ts";
import { readFile } from "../libc.ts";
import type { Client } from "./client.ts";
import type { ToolRuntime } from "./runtime.ts";
import { resolveSkill } from "./skills.ts";

const OWN_FILES = /^(?!.*\/node_modules\/)\/.*\.(?:[cm]?[jt]s|[jt]sx|jsonc?|toml|ya?ml|txt)$/;
/** A script with no extension, started by its `#!` line. */
const BARE = /\/[\w-]+$/;
const CODE = /\.[cm]?([jt]sx?)$/;

export function rewrite(client: Client, path: string, source: string): string | undefined {
  // Without promises every call blocks, which needs no rewrite.
  if (source.length > MAX_REWRITE_BYTES || !/\b(?:await|async|Promise|then|catch|finally)\b/.test(source))
    return undefined;
  return client.wait(client.ask({ type: "rewrite", path }, source)) as string | undefined;
}

export function installLoader(client: Client, runtime: ToolRuntime, onLoad?: (path: string) => void): void {
  const load = ({ path }: { path: string }): Bun.OnLoadResult => {
    onLoad?.(path);
    const loader = (CODE.exec(path)?.[1] ?? (BARE.test(path) ? "tsx" : undefined)) as Bun.Loader | undefined;
    if (!loader) return undefined;
    const { size } = Bun.file(path);
    const contents = size > MAX_REWRITE_BYTES ? undefined : rewrite(client, path, readFile(path, size).toString());
    return contents === undefined ? undefined : { contents, loader };
  };
  Bun.plugin({
    name: "tools",
    setup(build) {
      build.module("tools", () => ({ loader: "object", exports: runtime.exports }));
      build.onResolve({ filter: /^skills\/[^/]/ }, ({ path: specifier }) => {
        const path = resolveSkill(client, specifier);
        return path === undefined ? undefined : { path };
      });
      build.onLoad({ filter: OWN_FILES }, load);
      if (BARE.test(Bun.main))
        build.onLoad({ filter: BARE }, (file) => (file.path === Bun.main ? load(file) : undefined));
    },
  });
}
