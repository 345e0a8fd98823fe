// Where this package's own files are. The build puts this code directly in dist/ and build/, as deep as it lies in src/.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const inPackage = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const { name: NAME, version: VERSION }: { name: string; version: string } = JSON.parse(
  readFileSync(inPackage("package.json"), "utf8"),
);

/** The folder of the code that is running. */
export const OWN_CODE = fileURLToPath(new URL(".", import.meta.url));
export const OWN_COMMAND = inPackage("dist/cli/main.js");
export const GUEST_BUILD = inPackage("dist/guest");
export const DASHBOARD_BUILD = inPackage("dist/dashboard");
export const LEXICON_PATH = inPackage("dist/lexicon.json");
