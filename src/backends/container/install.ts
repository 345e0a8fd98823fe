// Puts the guest's files in a container that has only bash and bun, by way of its stdin.
import { readdirSync, readFileSync, statSync } from "node:fs";
import type { Duplex } from "node:stream";
import { gzipSync } from "node:zlib";
import { GUEST_BUILD } from "../../package-files.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import type { Furnishing } from "../../protocol/steward.ts";
import { type Check, failedCheck, type Plan } from "../backend.ts";
import type { Stdio } from "./container.ts";
import { type Findings, findingsSchema } from "./messages.ts";

const UNPACK = `
const fs = require("node:fs");
const take = (size) => {
  const bytes = Buffer.alloc(size);
  for (let at = 0; at < size; ) at += fs.readSync(0, bytes, at, size - at) || process.exit(1);
  return bytes;
};
fs.mkdirSync("${GUEST_ROOT}", { recursive: true });
for (const old of fs.readdirSync("${GUEST_ROOT}")) fs.rmSync("${GUEST_ROOT}/" + old, { recursive: true });
for (const [name, content] of JSON.parse(Buffer.from(Bun.gunzipSync(take(take(4).readUInt32LE()))))) {
  fs.mkdirSync("${GUEST_ROOT}/" + name.replace(/[^/]*$/, ""), { recursive: true });
  fs.writeFileSync("${GUEST_ROOT}/" + name, content, { encoding: "latin1", mode: 0o755 });
}`;

const NO_BUN = "bun is not on PATH";
/** Before 1.5 a plugin cannot leave a module to Bun, as guest/bun/tools/loader.ts does, so imports would fail. */
const OLD_BUN = "bun is older than 1.5";
const COPY_BUN = "as with `COPY --from=oven/bun:1.5 /usr/local/bin/bun /usr/local/bin/`";

const MOVE_IN = `umask 022; cd /; command -v bun >/dev/null || { echo "${NO_BUN}" >&2; exit 127; }
case $(bun --version) in 0.* | 1.[0-4].*) echo "${OLD_BUN}" >&2; exit 1; esac
bun --no-install -e "$1" && bun --no-install ${GUEST_ROOT}/move-in.cjs "\${@:2}"`;

/** Bun aborts if it cannot start a thread, as in a fork storm, so the steward does without them. */
const STEWARD = `cd /; ulimit -c 0; ulimit -n 4096 2>/dev/null
BUN_JSC_useConcurrentJIT=0 BUN_JSC_useDFGJIT=0 BUN_JSC_useConcurrentGC=0 BUN_JSC_numberOfGCMarkers=1 \\
  exec ${GUEST_ROOT}/bin/bun --no-install ${GUEST_ROOT}/steward.cjs`;

/** Without --norc, bash reads start-up files when its input is a socket. */
const bash = (script: string, ...args: string[]): string[] => ["bash", "--norc", "-c", script, "bash", ...args];

/** Takes what `install` sends, and waits while an image is made of the container. */
export const INSTALL_COMMAND = bash(MOVE_IN, UNPACK, "furnish");
export const STEWARD_COMMAND = bash(STEWARD);
/** Collects the processes that end, and does nothing else. */
export const IDLE_COMMAND = bash("exec 3<> <(:); while :; do read -ru 3; done");
/** Only ever for a container: it kills every process that it can. */
export const VISIT_COMMAND = bash(`kill -KILL -1 2>/dev/null; ${MOVE_IN} || exit\n${STEWARD}`, UNPACK);

let packed: Buffer | undefined;

/** The guest's files, as `UNPACK` reads them. */
export function parcel(): Buffer {
  if (packed) return packed;
  const files = readdirSync(GUEST_BUILD, { recursive: true, encoding: "utf8" })
    .sort()
    .filter((name) => statSync(`${GUEST_BUILD}/${name}`).isFile())
    .map((name) => [name.replaceAll("\\", "/"), readFileSync(`${GUEST_BUILD}/${name}`, "latin1")]);
  const body = gzipSync(JSON.stringify(files), { level: 1 });
  packed = Buffer.concat([Buffer.alloc(4), body]);
  packed.writeUInt32LE(body.length);
  return packed;
}

/** Why the guest's programs did not start in an image, from what they wrote to stderr. */
export function unfitImage(image: string, complaint: string): SpaceError {
  if (complaint.includes(OLD_BUN))
    return new SpaceError("runtime_unavailable", `In the image ${image}, ${OLD_BUN}.`, `Replace it, ${COPY_BUN}.`);
  const missing = complaint.includes(NO_BUN) ? "bun" : /\bbash\b.*not found|exec.*\bbash\b/.test(complaint) && "bash";
  if (missing) {
    const fix = missing === "bun" ? `Add it, ${COPY_BUN}.` : "Install it in the image.";
    return new SpaceError("runtime_unavailable", `The image ${image} has no ${missing} on its PATH.`, fix);
  }
  return new SpaceError(
    "runtime_unavailable",
    `A space could not start in the image ${image}: ${complaint.trim().slice(-600) || "it gave no reason"}`,
    "Check that its bash and bun run.",
  );
}

/** Sends `request`, and leaves the stream paused after the answer. Empty if it ends without one. */
export function readLine(stream: Duplex, request: string | Buffer, maxBytes = 2 ** 20): Promise<string> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      if (chunk.at(-1) !== 10 && size <= maxBytes) return;
      stream.pause().off("data", onData);
      resolve(size > maxBytes ? "" : String(Buffer.concat(chunks)));
    };
    if (stream.destroyed) return resolve("");
    for (const ending of ["end", "close", "error"]) stream.on(ending, () => resolve(""));
    stream.on("data", onData).write(request);
  });
}

/** Speaks to `VISIT_COMMAND`, or with a furnishing to `INSTALL_COMMAND`. Nothing if that fails. */
export function install({ stream }: Stdio, furnishing?: Furnishing): Promise<Findings | undefined> {
  const request = Buffer.concat([parcel(), Buffer.from(furnishing ? `${JSON.stringify(furnishing)}\n` : "")]);
  return readLine(stream, request)
    .then((line) => findingsSchema.parse(JSON.parse(line)))
    .catch(() => undefined);
}

/** What a plan says of an image's runtimes. */
export function runtimesOf(image: string, { env, python }: Findings): Pick<Plan, "env" | "python"> {
  const fix = "Add Python 3.9 or later to the image, or use TypeScript.";
  return {
    env: { ...env, PATH: `${GUEST_ROOT}/bin:${env.PATH ?? "/usr/local/bin:/usr/bin:/bin"}` },
    python:
      "problem" in python
        ? new SpaceError("runtime_unavailable", `Python cannot run in the image ${image}: ${python.problem}.`, fix)
        : python.executable,
  };
}

export function describeImage(image: string, findings: Findings): Check[] {
  const { bun, python, hasRipgrep } = findings;
  const lack = { fix: "Add ripgrep to it, which grep_file and list_files need." };
  return [
    { name: "image", ok: true, detail: image, ...(!hasRipgrep && lack) },
    { name: "bun", ok: true, detail: bun },
    "problem" in python
      ? failedCheck("python", runtimesOf(image, findings).python)
      : { name: "python", ok: true, detail: `${python.version} at ${python.executable}` },
  ];
}
