// A host that says it is a Mac, has no /proc and finds no bubblewrap.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { DEFAULT_IMAGE } from "../../src/backends/docker/default-image.ts";
import { connect } from "../../src/index.ts";
import { CLI, KEY } from "../server/support.ts";
import { exec, folder, python, ROOT, resultOf } from "../support.ts";

const { DOCKER_HOST, TEST_IMAGE } = process.env;
const HIDE = 'mount -t tmpfs none /proc; PATH=/none exec "$@"';
const node = [process.execPath, "--import", `${ROOT}test/hosts/pretend.mjs?darwin`];
const onMac = (...args) => ["unshare", ["--mount", "sh", "-ec", HIDE, "sh", ...node, ...args]];

test("the example that `npm start` runs takes Docker unasked", async () => {
  await exec("docker", ["tag", TEST_IMAGE, DEFAULT_IMAGE]);
  const { code, stdout, stderr } = await exec(...onMac("examples/train-schedule.mjs"));
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("Noted:");
  expect((await exec(...onMac(CLI, "doctor"))).stdout).toContain("docker, since bubblewrap needs Linux");
});

test("the command line runs code on a mounted folder", async () => {
  const data = folder();
  writeFileSync(`${data}/n`, "42");
  const flags = ["--image", TEST_IMAGE, "--mount", `${data}:/workspace/data`];
  const done = await exec(...onMac(CLI, "run", ...flags, "-e", "Number(read_file('data/n'))"));
  expect(done).toMatchObject({ code: 0, stdout: "42\n" });
});

test("the server runs code, keeps skills, sleeps, and sends a guest Linux's signals", async () => {
  const env = { PATH: process.env.PATH, DOCKER_HOST, AGENT_SPACES_API_KEY: KEY };
  const command = onMac(CLI, "serve", "--port=0", "--data", folder(), "--image", TEST_IMAGE);
  const server = spawn(...command, { env, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(server, "exit");
  onTestFinished(() => server.kill() && exited);
  const [printed] = await Promise.race([once(server.stdout, "data"), exited]);
  const space = await connect(/Listening on (\S+)/.exec(printed)[1], { apiKey: KEY }).create();

  expect(await resultOf(space, "open('kept', 'w').write('yes')", python)).toBe(3);
  const { usage } = await space.skills.save({ name: "six", description: "Six", code: "export const six = () => 6;" });
  expect(await resultOf(space, `${usage}\nsix()`)).toBe(6);
  await space.sleep();
  expect(await space.files.read("kept")).toBe("yes");

  const sleeper = await space.spawn(["sleep", "100"]);
  await sleeper.kill("SIGUSR1");
  expect(await sleeper.wait()).toMatchObject({ exitCode: 138, error: { message: expect.stringContaining("SIGUSR1") } });
});
