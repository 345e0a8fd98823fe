// The licences of the packages that are built into what is shipped.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

export const manifestIn = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));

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
export function packagesIn(module) {
  const [folder] = /^(?:\w:)?\/.*\/node_modules\/(?:@[^/]+\/)?[^/]+/.exec(module.replaceAll("\\", "/")) ?? [];
  if (!folder) return [];
  const inner = readFileSync(module, "utf8").matchAll(/^\/\/#region .*\/(node_modules\/(?:@[^/]+\/)?[^/]+)/gm);
  return [folder, ...[...inner].map(([, path]) => path)];
}
