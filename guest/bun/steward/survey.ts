// Lists all that an image holds, for a policy to be matched against.
import fs from "node:fs";
import { programsAmong } from "../../../src/backends/enforce/programs.ts";
import { GUEST_ROOT } from "../../../src/protocol/layout.ts";
import type { Survey } from "../../../src/protocol/steward.ts";
import { readLine, stay, writeLine } from "./lines.ts";

/** What the engine or this library puts there. */
const SKIPPED = ["/proc", "/sys", "/dev", "/.dockerenv", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", GUEST_ROOT];

const entries: Survey["entries"] = [];
const links: Survey["links"] = [];
const executables: string[] = [];

function walk(folder: string): void {
  for (const path of fs.readdirSync(folder || "/").map((name) => `${folder}/${name}`)) {
    const stats = SKIPPED.includes(path) ? undefined : fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats) continue;
    entries.push([path, stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "file"]);
    if (stats.isDirectory()) walk(path);
    else if (stats.isSymbolicLink()) links.push([path, fs.readlinkSync(path)]);
    else if (stats.isFile() && stats.mode & 0o111) executables.push(path);
  }
}

readLine();
walk("");
const runtimes = [
  process.execPath,
  "/bin/sh",
  "/lib",
  "/lib64",
  ...["bash", "python3"].flatMap((name) => Bun.which(name) ?? []),
];
const folders = entries.flatMap(([path, kind]) => (kind === "folder" ? path : []));
void programsAmong(executables, folders).then((programs) => {
  writeLine({ entries, links, programs, runtimes } satisfies Survey);
  stay();
});
