// Joins the host's modules into a few files, since Node spends longer finding and linking modules than running them.
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import MagicString from "magic-string";
import { build } from "rolldown";
import { parseSync, Visitor } from "rolldown/utils";

/**
 * The libraries that a start waits for are built in, and so are development packages. Zod is a dependency as well, for
 * its types. Every other dependency is loaded from node_modules, as it is installed.
 */
const BUILT_IN = "zod";

const manifestIn = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));

function licenceIn(folder) {
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file) throw new Error(`${folder} has no licence file to ship. Leave it out of the bundle.`);
  return `${manifestIn(folder).name}\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
}

export function writeLicences(file, folders) {
  const licences = new Set([...new Set(folders)].map(licenceIn));
  writeFileSync(file, [...licences].sort().join(`\n${"-".repeat(80)}\n\n`));
}

/** The folder of a module's package, and of the packages that its makers have built into it. */
function packagesIn(module) {
  const [folder] = /^(?:\w:)?\/.*\/node_modules\/(?:@[^/]+\/)?[^/]+/.exec(module.replaceAll("\\", "/")) ?? [];
  if (!folder) return [];
  const inner = readFileSync(module, "utf8").matchAll(/^\/\/#region .*\/(node_modules\/(?:@[^/]+\/)?[^/]+)/gm);
  return [folder, ...[...inner].map(([, path]) => path)];
}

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

/** See src/cli/code-cache.ts. The name is as long as the keyword, so no position moves. */
const replaceImport = {
  name: "replace-import",
  renderChunk: (code) =>
    parseSync("chunk.js", code).module.dynamicImports.reduce(
      (text, { start }) => `${text.slice(0, start)}$mport${text.slice(start + "import".length)}`,
      code,
    ),
};

/**
 * Makes the fields of a module's object schemas getters, which zod calls when it first needs them. A start would
 * otherwise build some 900 schemas, and use few.
 */
const lazySchemas = {
  name: "lazy-schemas",
  transform(code, id) {
    if (!id.startsWith(resolve("src")) || !code.includes('from "zod"')) return undefined;
    const text = new MagicString(code);
    let depth = 0;
    const functions = ["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression", "ClassBody"];
    new Visitor({
      ...Object.fromEntries(
        functions.flatMap((type) => [
          [type, () => depth++],
          [`${type}:exit`, () => depth--],
        ]),
      ),
      CallExpression({ callee, arguments: [shape] }) {
        if (depth > 0 || !/^z\s*\.(?:object|strictObject|looseObject)$/.test(code.slice(callee.start, callee.end)))
          return;
        for (const { type, start, end, key, value } of shape?.properties ?? []) {
          if (type !== "Property" || value.type !== "CallExpression") continue;
          text
            .overwrite(start, value.start, `get ${code.slice(key.start, key.end)}() { return `)
            .appendLeft(end, "; }");
        }
      },
    }).visit(parseSync(id, code).program);
    return String(text);
  },
};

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

/** The dashboard with its libraries and fonts, as the files that the server sends. */
export async function bundleDashboard() {
  const [source, dir] = ["src/dashboard", "dist/dashboard"];
  const { output } = await build({
    input: `${source}/main.tsx`,
    platform: "browser",
    tsconfig: `${source}/tsconfig.json`,
    output: { dir, minify: true },
  });
  cpSync(`${source}/static`, dir, { recursive: true });
  const styles = readdirSync(`${source}/styles`).map((name) => readFileSync(`${source}/styles/${name}`, "utf8"));
  writeFileSync(`${dir}/main.css`, styles.join("\n"));
  const fonts = ["geist", "geist-mono"].map((name) => {
    const folder = `node_modules/@fontsource-variable/${name}`;
    cpSync(`${folder}/files/${name}-latin-wght-normal.woff2`, `${dir}/${name}.woff2`);
    return folder;
  });
  const libraries = output.flatMap(({ moduleIds = [] }) => moduleIds).flatMap(packagesIn);
  writeLicences(`${dir}/LICENSES.txt`, [...libraries, ...fonts]);
}
