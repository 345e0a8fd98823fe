// Finding the engine, choosing it, its images, and what happens when any of that fails.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import tls from "node:tls";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { DEFAULT_IMAGE } from "../../src/backends/docker/default-image.ts";
import { deferred } from "../../src/protocol/deadline.ts";
import { authority, identity } from "../network/support.ts";
import { exec, folder, outputOf, python, ROOT, resultOf } from "../support.ts";
import {
  buildImage,
  containers,
  DOCKER_HOST,
  docker,
  doorway,
  expectNothingLeft,
  image,
  refusalOf,
  spacesOn,
  TEST_IMAGE_BUSYBOX,
  TEST_IMAGE_MINIMAL,
  volumes,
} from "./docker-support.ts";

afterEach(() => vi.unstubAllEnvs());

const cli = (args, env = {}) =>
  exec(process.execPath, ["dist/cli/main.js", ...args], {
    env: { PATH: process.env.PATH, DOCKER_HOST, ...env },
    timeout: 0,
  });

/** Resolves, with the run, once it is under way. */
async function longRun(space) {
  const started = deferred();
  const run = space.shell("echo started; sleep 99", { timeout: 99_000, onStdout: () => started.resolve() });
  await started.promise;
  return { run };
}

describe("a fault", () => {
  test("of the engine is named, and afterwards the space has its files", async () => {
    const path = `${folder()}/docker.sock`;
    const engine = await doorway({ path });
    vi.stubEnv("DOCKER_HOST", `unix://${path}`);
    const spaces = spacesOn({ data: folder() });
    const space = await spaces.create({ files: { kept: "yes" } });
    const { run } = await longRun(space);
    engine.cut();
    expect((await run).error.message).toMatch(/container was lost\. Docker does not answer at unix:.*files are kept/);
    for (const refused of [() => spaces.create(), () => space.shell("cat kept")])
      expect(await refusalOf(refused())).toMatch(/^isolation_unavailable: Docker does not answer.*Start Docker/);
    await engine.open();
    expect(await outputOf(space, "cat kept")).toBe("yes");
    await space.close();
    await expectNothingLeft();
  });

  test.each([
    ["kill", "in memory"],
    ["rm -f", "with a data folder"],
    ["stop", "with a data folder"],
  ])("of `docker %s` is named, %s", async (command, where) => {
    const data = where === "in memory" ? undefined : folder();
    const spaces = spacesOn({ data });
    const space = await spaces.create({ files: { kept: "yes" } });
    const { run } = await longRun(space);
    await docker(...command.split(" "), ...(await containers()));
    expect((await run).error.message).toContain("container was killed from outside");
    if (data) expect(await outputOf(space, "cat kept")).toBe("yes");
    else expect(await refusalOf(space.run("1"))).toMatch(/^space_failed.*killed from outside.*files are gone/);
    await space.close();
    await expectNothingLeft();
  });

  test("of the host leaves no container, and the next host has the files and sweeps the pool's volumes", async () => {
    const data = folder();
    const program = `import { createSpaces } from "agent-spaces";
      const spaces = createSpaces(${JSON.stringify({ image, data, pool: 1 })});
      const space = await spaces.create();
      await space.shell("echo yes > kept; echo too > ~/kept; sleep 999 &");
      while ((await spaces.stats()).warm === 0) await new Promise((resolve) => setTimeout(resolve, 50));
      console.log(space.id);
      setInterval(() => {}, 1000);`;
    const host = spawn(process.execPath, ["--input-type=module", "-e", program], { cwd: ROOT });
    onTestFinished(() => host.kill("SIGKILL"));
    const [id] = await once(host.stdout, "data");
    expect([(await containers()).length, (await volumes()).length]).toEqual([2, 4]);
    host.kill("SIGKILL");
    await expect.poll(containers).toEqual([]);

    const space = await spacesOn({ data }).get(String(id).trim());
    expect(await volumes()).toHaveLength(2);
    expect(await outputOf(space, "cat kept ~/kept")).toBe("yes\ntoo\n");
    await space.sleep();
    await docker("volume", "rm", ...(await volumes()));
    expect(await refusalOf(space.run("1"))).toMatch(/^data_unavailable.*Docker has no volume/);
    await space.close();
    await expectNothingLeft();
    expect(readdirSync(`${data}/disks`)).toEqual([]);
  });
});

test("a copy of a data folder does not sweep volumes that have since gone to a space of the original", async () => {
  const [data, copy] = [folder(), folder()];
  const space = await spacesOn({ data }).create({ files: { kept: "yes" } });
  // As a copy is that was made while the disk was in the pool.
  cpSync(`${data}/disks`, `${copy}/disks`, { recursive: true });
  await spacesOn({ data: copy }).list();
  expect(readdirSync(`${copy}/disks`)).toEqual([]);
  expect(await outputOf(space, "cat kept")).toBe("yes");
  await space.close();
  await expectNothingLeft();
});

test("a space that is closed in a copy of a data folder loses its volumes only if the original is gone", async () => {
  const [data, copy, restored] = [folder(), folder(), folder()];
  const original = spacesOn({ data });
  const { id } = await original.create();
  await original.close();
  for (const other of [copy, restored]) cpSync(data, other, { recursive: true });
  await (await spacesOn({ data: copy }).get(id)).close();
  expect(await volumes()).toHaveLength(2);
  rmSync(`${data}/disks`, { recursive: true });
  await (await spacesOn({ data: restored }).get(id)).close();
  await expectNothingLeft();
});

describe("an image", () => {
  test("that is missing is named, and is used once it is there, with its variables and without its entry point", async () => {
    const spaces = spacesOn({ image: "localhost/late:1" });
    expect(await refusalOf(spaces.create())).toMatch(/^runtime_unavailable.*docker pull localhost\/late:1/);
    const steps = ["ENV FLAVOUR=mint", "USER 5", "VOLUME /cache", 'ENTRYPOINT ["false"]'];
    await buildImage("localhost/late:1", ...steps);
    const space = await spaces.create();
    expect(await outputOf(space, "echo $FLAVOUR; id -u; touch /cache/a 2>&1 | grep -o Read-only")).toBe(
      "mint\n1000\nRead-only\n",
    );
    expect(await resultOf(space, "process.env.FLAVOUR")).toBe("mint");
    expect(await volumes()).toEqual([]);
  });

  test("without bash or bun, or a runtime that the engine lacks, is named", async () => {
    const noBun = await buildImage("localhost/no-bun:1", "RUN rm /usr/local/bin/bun");
    expect(await refusalOf(spacesOn({ image: noBun }).create())).toMatch(/^runtime_unavailable.*has no bun/);
    expect(await refusalOf(spacesOn({ image: TEST_IMAGE_BUSYBOX }).create())).toMatch(
      /^runtime_unavailable.*has no bash/,
    );
    expect(await refusalOf(spacesOn({ runtime: "kata" }).create())).toMatch(/no runtime "kata".*runsc/);
    await expectNothingLeft();
  });

  test("with only bash and bun runs code and tools, and says what else is missing", async () => {
    const spaces = spacesOn({ image: TEST_IMAGE_MINIMAL });
    const space = await spaces.create({ files: { a: "text" }, policy: { commands: { allow: [] } } });
    expect(await outputOf(space, `tool read_file '{"path": "a"}'`)).toContain("text");
    expect(await refusalOf(space.run("1", python))).toMatch(/^runtime_unavailable.*python3 is not on its PATH/);
    expect((await space.run("grep_file({ pattern: 'text' })")).error.message).toContain("needs rg");
  });

  test("is built at first use, once for all who wait, with its progress on stderr", async () => {
    // It stands in for the base image and its package manager, which need a network.
    const standIn = (script) =>
      buildImage("oven/bun:1.5-slim", `RUN echo '${script}' > /usr/bin/apt-get; chmod +x /usr/bin/apt-get`);
    const run = () => cli(["run", "--backend", "docker", "-e", "6 * 7"]);
    await standIn("echo no mirror; exit 100");
    expect(await run()).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no mirror.*could not be built.*100/s),
    });
    await standIn('echo "asked for $*"');
    const runs = await Promise.all([run(), run()]);
    expect(runs.map(({ stdout }) => stdout)).toEqual(["42\n", "42\n"]);
    expect(
      runs.filter(({ stderr }) => /building the image.*asked for install.*python3-pandas/s.test(stderr)),
    ).toHaveLength(1);
    expect(await run()).toEqual({ code: 0, stdout: "42\n", stderr: "" });
    await expectNothingLeft();
  });
});

test("`auto` takes bubblewrap where it works and else Docker, and doctor says why", async () => {
  await docker("tag", image, DEFAULT_IMAGE);
  const broken = folder();
  writeFileSync(`${broken}/bwrap`, "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1", {
    mode: 0o755,
  });
  expect((await cli(["doctor"])).stdout).toMatch(/bubblewrap, since it works here.*work here, on bubblewrap/s);
  expect((await cli(["doctor"], { PATH: broken })).stdout).toMatch(
    /docker, since bubblewrap does not work here.*No permissions.*work here, on docker/s,
  );
  expect((await cli(["doctor", "--image", image, "--runtime", "runsc"])).stdout).toMatch(
    /runtime +runsc.*work here, on docker/s,
  );
  const neither = await cli(["run", "-e", "1"], { PATH: folder(), DOCKER_HOST: `unix://${broken}/none` });
  expect(neither.stderr).toMatch(/bwrap\) is not on PATH.*Docker does not answer/s);
});

test("an engine is reached over TCP, and over TLS with a client's certificate", async () => {
  const address = { host: "127.0.0.1", port: 0 };
  vi.stubEnv("DOCKER_HOST", `tcp://127.0.0.1:${(await doorway(address)).port}`);
  expect(await resultOf(await spacesOn().create(), "1 + 1")).toBe(2);

  const certificates = folder();
  const keys = ["-keyout", `${certificates}/key.pem`, "-out", `${certificates}/cert.pem`];
  await exec("openssl", ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=client", ...keys]);
  const ca = readFileSync(`${certificates}/cert.pem`);
  const secure = (options, accept) => tls.createServer({ ...options, ...identity, ca, requestCert: true }, accept);
  vi.stubEnv("DOCKER_HOST", `tcp://127.0.0.1:${(await doorway(address, secure)).port}`);
  vi.stubEnv("DOCKER_TLS_VERIFY", "1");
  vi.stubEnv("DOCKER_CERT_PATH", certificates);
  expect(await refusalOf(spacesOn().create())).toContain("Check the certificates");
  writeFileSync(`${certificates}/ca.pem`, authority.certificate);
  const space = await spacesOn().create();
  expect(await resultOf(space, "1 + 1")).toBe(2);
  await space.close();
});

test("a folder that the engine does not see, or sees another in place of, is not mounted", async () => {
  // The test's engine has a /run of its own.
  const source = folder({ parent: "/run" });
  const create = () => refusalOf(spacesOn().create({ mounts: [{ source, target: "/mnt/a" }] }));
  expect(await create()).toMatch(/^invalid_mount: Cannot mount a folder that the engine does not see/);
  await docker("run", "--rm", "-v", `${source}:/made`, TEST_IMAGE_BUSYBOX, "true");
  expect(await create()).toMatch(/^invalid_mount.*finds something else at that path/);
});
