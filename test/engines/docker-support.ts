import { execFile } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { createSpaces } from "../../src/index.ts";

export const { TEST_IMAGE: image, TEST_IMAGE_MINIMAL, TEST_IMAGE_BUSYBOX, DOCKER_HOST } = process.env;
if (!image || !DOCKER_HOST) throw new Error("These tests need an engine of their own. Run: npm run test:engines");

export const docker = async (...args) =>
  (await promisify(execFile)("docker", args, { env: { PATH: process.env.PATH, DOCKER_HOST } })).stdout.trim();

const listed = async (...args) => (await docker(...args)).split("\n").filter(Boolean);
export const containers = () => listed("ps", "-aq");
export const volumes = () => listed("volume", "ls", "-q");
export const leftOver = async () => [...(await containers()), ...(await volumes())];
export const expectNothingLeft = () => expect.poll(leftOver).toEqual([]);

export async function buildImage(name, ...steps) {
  const building = promisify(execFile)("docker", ["build", "-q", "-t", name, "-"]);
  building.child.stdin.end([`FROM ${image}`, ...steps].join("\n"));
  await building;
  return name;
}

/** Closed when the test ends. */
export function spacesOn(options = {}) {
  const spaces = createSpaces({ backend: "docker", image, pool: 0, ...options });
  onTestFinished(() => spaces.close());
  return spaces;
}

export const refusalOf = (promise) =>
  promise.then(
    () => expect.unreachable("it did not fail"),
    (error) => `${error.code}: ${error.message}`,
  );

/** Another way in to the test's engine, which can be cut and mended. */
export async function doorway(address, create = net.createServer) {
  const sockets = new Set();
  const server = create({ allowHalfOpen: true }, (client) => {
    const engine = net.connect({ path: DOCKER_HOST.replace("unix://", ""), allowHalfOpen: true });
    for (const [from, to] of [
      [client, engine],
      [engine, client],
    ]) {
      sockets.add(from.on("error", () => to.destroy()));
      from.pipe(to);
    }
  });
  const open = () => once(server.listen(address), "listening");
  const cut = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(cut);
  await open();
  return { open, cut, port: server.address().port };
}
