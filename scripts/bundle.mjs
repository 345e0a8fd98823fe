// Joins the host's modules into a few files, since Node spends longer finding and linking modules than running them.
// All entry points share chunks: a tools module imports the library, and the command must know its classes.
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "rolldown";

/** What a start waits for. Every other package is loaded from node_modules, as it is installed. */
const BUILT_IN = [
  "zod",
  "commander",
  "cross-spawn",
  "magic-string",
  "@modelcontextprotocol/server",
  "@modelcontextprotocol/client",
];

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

export async function bundle() {
  const { exports, bin, dependencies, peerDependencies } = manifestIn(".");
  const entries = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...Object.values(bin)];
  const names = entries.map((path) => /dist\/(.*)\.js$/.exec(path)[1]);
  const outside = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !BUILT_IN.includes(name));
  const { output } = await build({
    input: Object.fromEntries(names.map((name) => [name, `src/${name}.ts`])),
    platform: "node",
    external: (id) => outside.some((name) => id === name || id.startsWith(`${name}/`)),
    // src/package-files.ts counts on chunks lying directly in dist/.
    output: { dir: "dist", chunkFileNames: "[name]-[hash].js", minifyInternalExports: false },
  });
  writeLicences("dist/LICENSES.txt", output.flatMap(({ moduleIds = [] }) => moduleIds).flatMap(packagesIn));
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
