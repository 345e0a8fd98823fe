// Joins the host's modules into a few files, since Node spends longer finding and linking modules than running them.
import { writeFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import { build } from "rolldown";
import { lazySchemas, replaceImport } from "./bundle-plugins.mjs";
import { manifestIn, packagesIn, writeLicences } from "./licences.mjs";

/**
 * The libraries that a start waits for are built in, and so are development packages. Zod is a dependency as well, for
 * its types. Every other dependency is loaded from node_modules, as it is installed.
 */
const BUILT_IN = "zod";

/** One chunk for the modules that the same `roots` need at once. The default has one for each lazy import's share. */
function chunksOf(roots) {
  let reached;
  function name(id, context) {
    reached ??= Object.entries(roots).map(([root, files]) => {
      const ids = new Set(files.map((file) => resolve(`src/${file}.ts`)));
      for (const each of ids) for (const next of context.getModuleInfo(each)?.importedIds ?? []) ids.add(next);
      return { root, ids };
    });
    if (context.getModuleInfo(id).isEntry) return undefined;
    return reached.flatMap(({ root, ids }) => (ids.has(id) ? root : [])).join("-") || undefined;
  }
  return { groups: [{ name, debugName: "roots" }], includeDependenciesRecursively: false };
}

/** What the command loads, step by step. */
const STEPS = {
  flags: ["cli/program"],
  sandbox: ["cli/head-start"],
  options: ["cli/open-space", "config/load-config", "tools/catalog"],
  run: ["cli/run", "cli/own-spaces", "cli/ask"],
  rewrite: ["rewrite/program"],
  server: ["server/mcp/door"],
  client: ["tools/mcp/connection"],
};

export async function bundle() {
  const { exports, dependencies, peerDependencies } = manifestIn(".");
  const names = Object.values(exports).flatMap((entry) => /dist\/(.*)\.js$/.exec(entry.default)?.[1] ?? []);
  const outside = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => name !== BUILT_IN);
  const common = {
    platform: "node",
    plugins: [lazySchemas],
    // A module that one command imports lazily may be another's from the start.
    checks: { ineffectiveDynamicImport: false },
    preserveEntrySignatures: "allow-extension",
    external: (id) => outside.some((name) => id === name || id.startsWith(`${name}/`)),
    // Its default is a UMD build, whose own requires cannot be followed.
    resolve: { alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" } },
  };
  // src/package-files.ts counts on chunks lying directly in dist/.
  const output = { dir: "dist", minifyInternalExports: false, comments: false };
  const program = "src/cli/program.ts";
  const builds = await build([
    // All entry points share chunks: a tools module imports the library, and the command must know its classes.
    {
      ...common,
      input: { ...Object.fromEntries(names.map((name) => [name, `src/${name}.ts`])), program },
      output: {
        ...output,
        codeSplitting: chunksOf({ library: ["index"], web: names.filter((name) => name !== "index") }),
      },
    },
    {
      ...common,
      input: { program },
      plugins: [lazySchemas, replaceImport],
      output: {
        ...output,
        format: "cjs",
        strict: true,
        entryFileNames: "[name].cjs",
        chunkFileNames: "[name]-[hash].cjs",
        codeSplitting: chunksOf(STEPS),
        // Each start reads these, and one character beyond Latin-1 would double a chunk's size in memory.
        minify: { compress: false, mangle: false, codegen: { removeWhitespace: true, asciiOnly: true } },
        // For src/cli/code-cache.ts to call. Adding this there would copy the text. The list says what is in a chunk.
        postBanner: "(function (exports, require, module, __filename, $mport) {",
        postFooter: ({ moduleIds }) => ["})", ...moduleIds.map((id) => `// ${relative(".", id)}`)].join("\n"),
      },
    },
    { ...common, input: "src/cli/main.ts", output: { format: "cjs", strict: true, dir: "dist/cli" } },
  ]);
  // Node starts CommonJS sooner.
  writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
  writeFileSync("dist/cli/.npmignore", "cache\n");
  const modules = builds.flatMap(({ output }) => output).flatMap(({ moduleIds = [] }) => moduleIds);
  writeLicences("dist/LICENSES.txt", [...new Set(modules)].flatMap(packagesIn));
}
