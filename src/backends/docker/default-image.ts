// Builds the default image from guest/Dockerfile.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GUEST_BUILD } from "../../package-files.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { type Engine, Refusal, unless } from "./engine.ts";

type Progress = {
  stream?: string;
  status?: string;
  id?: string;
  progressDetail?: { current?: number };
  errorDetail?: { message: string };
};

const BLOCK = 512;
const HEARTBEAT = 1000;

const DOCKERFILE = join(GUEST_BUILD, "Dockerfile");
const dockerfile = readFileSync(DOCKERFILE);

export const digest = (...parts: (string | Buffer)[]): string =>
  parts
    .reduce((hash, part) => hash.update(part).update("\0"), createHash("sha256"))
    .digest("hex")
    .slice(0, 16);

export const DEFAULT_IMAGE = `localhost/agent-spaces:${digest(dockerfile)}`;

const say = (text: string): void => void process.stderr.write(text);

/** A tar archive of the one file. */
function context(): Buffer {
  const archive = Buffer.alloc(BLOCK * (3 + Math.ceil(dockerfile.length / BLOCK)));
  const octal = (value: number, digits: number): string => `${value.toString(8).padStart(digits, "0")}\0`;
  archive.write("Dockerfile");
  // The mode, owner, group, size and time; the checksum, as blanks; and the kind.
  archive.write(
    `${octal(0o644, 7)}${octal(0, 7).repeat(2)}${octal(dockerfile.length, 11)}${octal(0, 11)}        0`,
    100,
  );
  archive.write(
    octal(
      archive.reduce((sum, byte) => sum + byte, 0),
      6,
    ),
    148,
  );
  dockerfile.copy(archive, BLOCK);
  return archive;
}

async function build(engine: Engine): Promise<void> {
  const failure = (cause: string): SpaceError =>
    new SpaceError(
      "runtime_unavailable",
      `The default image could not be built: ${cause.trim().replace(/\.?$/, ".")}`,
      `Check that the engine reaches Docker Hub and Debian's mirrors. If that takes a login or a proxy, run: docker build -t ${DEFAULT_IMAGE} - < ${DOCKERFILE}`,
    );
  say(`agent-spaces: building the image ${DEFAULT_IMAGE}. This happens once, and takes a few minutes.\n`);
  try {
    for await (const line of engine.follow<Progress>("POST", `/build?t=${DEFAULT_IMAGE}&forcerm=1`, context())) {
      if (line.errorDetail) throw failure(line.errorDetail.message);
      if (line.stream) say(line.stream);
      else if (line.status && !line.progressDetail?.current) say(`${line.id ? `${line.id}: ` : ""}${line.status}\n`);
    }
  } catch (error) {
    throw error instanceof Refusal ? failure(error.reason) : error;
  }
}

/** Whether this process now holds it. One that its holder no longer touches is given up. */
function take(lock: string): boolean {
  try {
    const touched = statSync(lock, { throwIfNoEntry: false })?.mtimeMs;
    if (touched !== undefined && Date.now() - touched > 10 * HEARTBEAT) rmSync(lock, { recursive: true, force: true });
    mkdirSync(lock);
    return true;
  } catch (error) {
    // Where there can be no lock, each process builds.
    return (error as NodeJS.ErrnoException).code !== "EEXIST";
  }
}

/** The processes of one machine share one build. */
export async function buildDefaultImage(engine: Engine): Promise<void> {
  const lock = join(tmpdir(), `agent-spaces-build-${digest(engine.endpoint.url, `${process.getuid?.()}`)}`);
  for (let waits = 0; !take(lock); await sleep(HEARTBEAT / 4))
    if (waits++ === 0) say("agent-spaces: waiting for another process to build the image.\n");
  const quietly = (action: () => void) => (): void => {
    try {
      action();
    } catch {} // At worst, another process builds too.
  };
  const heartbeat = setInterval(
    quietly(() => utimesSync(lock, new Date(), new Date())),
    HEARTBEAT,
  );
  try {
    if (!(await engine.ask("GET", `/images/${DEFAULT_IMAGE}/json`).catch(unless(404)))) await build(engine);
  } finally {
    clearInterval(heartbeat);
    quietly(() => rmSync(lock, { recursive: true }))();
  }
}
