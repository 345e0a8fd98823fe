// The dashboard with its libraries and fonts, as the files that the server sends.
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "rolldown";
import { packagesIn, writeLicences } from "./licences.mjs";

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
