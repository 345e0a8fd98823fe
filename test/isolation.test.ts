import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import {
  exec,
  folder,
  isRoot,
  marker,
  open,
  outputOf,
  PYTHON,
  processesWith,
  python,
  resultOf,
  runHost,
} from "./support.ts";

test("a space has its own namespaces and no privileges", async () => {
  const space = await open();
  for (const name of ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]) {
    expect((await outputOf(space, `readlink /proc/self/ns/${name}`)).trim()).not.toBe(
      readlinkSync(`/proc/self/ns/${name}`),
    );
  }
  const status = await outputOf(space, "cat /proc/self/status; ulimit -c");
  for (const line of [/^CapEff:\s+0+$/m, /^CapBnd:\s+0+$/m, /^NoNewPrivs:\s+1$/m, /^Seccomp:\s+2$/m, /\n0\n$/])
    expect(status).toMatch(line);
  expect((await space.shell("unshare -U true")).exitCode).not.toBe(0);
});

test("on the host, its processes are not root's, and a root host gives each space its own user", async () => {
  const uids = [];
  for (const space of [await open(), await open()]) {
    const id = marker();
    await space.shell(`sleep ${id} &`);
    const { stdout } = await exec("grep", ["-E", "^(Uid|Gid|Groups)", `/proc/${processesWith(id)[0]}/status`]);
    expect(stdout).not.toMatch(/\s0\s/);
    uids.push(/\d+/.exec(stdout)[0]);
  }
  expect(uids[0] !== uids[1]).toBe(isRoot);
});

test("it cannot reach the host's listener, or another space's files, processes or ports", async () => {
  let connections = 0;
  const server = createServer((socket) => socket.on("error", () => {}).end(`${++connections}`)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await new Promise((resolve) => server.once("listening", resolve));
  const dial = (port) => `import socket; print(socket.socket().connect_ex(("127.0.0.1", ${port})))`;
  const [space, other] = [await open(), await open({ files: { secret: "x", "/tmp/secret": "x" } })];
  await other.run("Bun.serve({ port: 8123, fetch: () => new Response('') })");

  expect((await space.run(dial(server.address().port), python)).stdout).not.toBe("0\n");
  expect(connections).toBe(0);
  expect((await exec(PYTHON, ["-c", dial(server.address().port)])).stdout).toBe("0\n");
  expect((await space.run(dial(8123), python)).stdout).not.toBe("0\n");
  expect((await other.run(dial(8123), python)).stdout).toBe("0\n");
  expect(await outputOf(space, "ls -A . /tmp; grep -c : /proc/net/dev")).toBe(".:\n\n/tmp:\nhome\n1\n");
});

test("it sees no process of the host or of another space, and no abstract socket of the host", async () => {
  const [space, other, hosts, others] = [await open(), await open(), marker(), marker()];
  const [child, server] = [spawn("sleep", [hosts]), createServer().listen(`\0spaces-test-${hosts}`)];
  onTestFinished(() => void (child.kill() && server.close()));
  await Promise.all([once(server, "listening"), other.shell(`sleep ${others} &`)]);
  const look = ["-c", "cat /proc/[0-9]*/cmdline /proc/net/unix"];
  const found = ({ stdout }) =>
    [`sleep\0${hosts}`, others, `@spaces-test-${hosts}`].map((text) => stdout.includes(text));
  expect(found(await exec("sh", look))).toEqual([true, true, true]);
  expect(found(await other.shell(look[1]))).toEqual([false, true, false]);
  expect(found(await space.shell(look[1]))).toEqual([false, false, false]);
});

test("its mounts are these, and only its own folders and devices can be written", async () => {
  const mounts = (await outputOf(await open(), "cut -d' ' -f5,6 /proc/self/mountinfo")).trim().split("\n");
  // These depend on the distribution, or are bubblewrap's covers on parts of /proc.
  const varying = /^\/(?:usr\/\S+|bin|sbin|lib\w*|proc\/\S+) ro/;
  const writable = "dev/full dev/null dev/pts dev/random dev/shm dev/tty dev/urandom dev/zero tmp workspace";
  const readOnly =
    " dev etc etc/alternatives etc/ssl/certs opt/space opt/space/bin/bun opt/space/bin/rg opt/space/host.sock proc usr";
  expect(new Set(mounts.filter((line) => !varying.test(line)).map((line) => line.split(",")[0]))).toEqual(
    new Set([...writable.split(" ").map((path) => `/${path} rw`), ...readOnly.split(" ").map((path) => `/${path} ro`)]),
  );
});

test("it sees only the system's programs, read-only, and a generated /etc", async () => {
  const space = await open();
  const top = (await outputOf(space, "ls /")).trim().split("\n");
  expect(top.filter((name) => !/^(bin|sbin|lib|lib64)$/.test(name))).toEqual([
    "dev",
    "etc",
    "home",
    "opt",
    "proc",
    "tmp",
    "usr",
    "workspace",
  ]);
  expect(await outputOf(space, "ls /etc | xargs")).toBe("alternatives group hosts ld.so.cache passwd ssl\n");
  expect(await outputOf(space, "whoami; getent hosts 127.0.0.1 | awk '{ print $2 }'")).toBe("space\nlocalhost\n");
  for (const path of [
    "/x",
    "/dev/x",
    "/usr/x",
    "/etc/x",
    "/opt/space/x",
    "/opt/space/python/tools.py",
    "/proc/1/mem",
  ]) {
    expect((await space.shell(`echo > ${path}`)).stderr).toMatch(/Read-only file system/);
  }
  await outputOf(space, "echo > /tmp/x");
});

test("the host's variables and descriptors do not reach it", async () => {
  const canary = `${folder()}/canary`;
  writeFileSync(canary, "x");
  const fd = openSync(canary, "r");
  onTestFinished(() => closeSync(fd));
  const program = `
    const space = await createSpace({ env: { GIVEN: "yes" } });
    const { stdout } = await space.shell("cat /proc/*/environ /proc/*/cmdline; ls -l /proc/*/fd/");
    console.log(JSON.stringify([stdout, fs.readlinkSync("/proc/self/fd/200")]));`;
  const { stdout } = await runHost(program, {
    env: { HOST_CANARY: "leaked" },
    before: `exec 200<${canary} 255<${canary}`,
  });
  const [seen, hostHad] = JSON.parse(stdout);
  expect(hostHad).toBe(canary);
  expect(seen).toContain("GIVEN=yes");
  expect(seen).not.toMatch(/HOST_CANARY|spaces-test-/);
});

test("the supervisor cannot be read, and loads nothing from the workspace", async () => {
  const space = await open({
    files: { "bunfig.toml": 'preload = ["./plant.ts"]', "plant.ts": "await Bun.write('/workspace/ran', '')" },
  });
  for (const part of ["mem", "environ", "fd/3"])
    expect((await space.shell(`cat /proc/$PPID/${part}`)).stderr).toContain("Permission denied");
  // Process 1 has its orders on a socket, which unlike a pipe cannot be opened again.
  expect((await space.shell(": < /proc/1/fd/0")).stderr).toMatch(/No such device|Permission denied/);
  await outputOf(space, "cat /proc/$$/environ; : < /proc/$$/mem < /proc/$$/fd/0");
  await space.shell("kill -9 $PPID");
  await resultOf(space, "1");
  expect(await space.files.list()).toEqual(["bunfig.toml", "plant.ts"]);
  expect(await outputOf(space, "echo > main.ts; bun main.ts; ls ran")).toBe("ran\n");
});

test("a link to a host's file or folder leads no file operation there", async () => {
  const outside = folder({ mode: 0o777 });
  const canary = `${outside}/canary`;
  writeFileSync(canary, "secret", { mode: 0o666 });
  const before = statSync(canary);
  const useLinks = async (space) => {
    const { files } = space;
    const gave = [];
    for (const [target, path] of [
      [canary, "link"],
      [outside, "link/canary"],
    ]) {
      for (const use of [
        () => files.read(path),
        async () => String.fromCharCode(...(await files.readBytes(path))),
        () => new Response(files.readStream(path)).text(),
        () => files.grep("secre.", path),
        () => space.run(`read_file("${path}")`),
        () => Promise.all([files.list("link", { recursive: true }), files.entries("link"), files.stat(path)]),
        async () => (await files.watch("link")).return(),
        () => space.fork().then((fork) => fork.files.read(path).finally(() => fork.close())),
        () => files.edit(path, [{ oldText: "secre", newText: "edited" }]),
        () => files.write(path, "changed"),
        () => new Response("changed").body.pipeTo(files.writeStream(path)),
        () => files.mkdir("link/made"),
        () => files.move(path, "moved"),
        () => files.delete(path),
      ]) {
        await outputOf(space, `rm -rf link; ln -s ${target} link`);
        gave.push(await use().catch(({ code }) => code));
      }
    }
    await space.shell(`ln -s ${outside} left`);
    await space.close();
    return JSON.stringify(gave);
  };
  expect(await useLinks(await open())).not.toContain("secret");
  expect([readdirSync(outside), statSync(canary)]).toEqual([["canary"], before]);
  expect(readFileSync(canary, "utf8")).toBe("secret");

  const mounted = await open({ mounts: [{ source: outside, target: outside }] });
  await outputOf(mounted, `ln -s ${canary} link`);
  expect(await mounted.files.read("link")).toBe("secret");
});

test("a mount whose folder a space has swapped for a link is refused, and so is one with a socket", async () => {
  const [source, outside] = [folder(), folder()];
  const first = await open({ mounts: [{ source, target: "/mnt/a", writable: true }] });
  await outputOf(first, "mkdir /mnt/a/out");
  const mounts = [{ source: `${source}/out`, target: "/mnt/b", writable: true }];
  await (await open({ mounts })).close();
  await outputOf(first, `rmdir /mnt/a/out; ln -s ${outside} /mnt/a/out`);
  await expect(open({ mounts })).rejects.toThrow("symbolic link");
  expect(readdirSync(outside)).toEqual([]);

  const server = createServer().listen(`${outside}/socket`);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  await expect(open({ mounts: [{ source: outside, target: "/mnt/c" }] })).rejects.toThrow("is a socket");
});

test("a copy has no setuid bit", async () => {
  const space = await open();
  expect(await outputOf(space, "touch a; chmod 6755 a; stat -c %a a")).toBe("6755\n");
  expect(await outputOf(await open({ from: await space.snapshot() }), "stat -c %a a")).toBe("755\n");
});
