import { closeSync, openSync, readlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { diagnose } from "../src/backends/bubblewrap/diagnose.ts";
import { seccompFilter } from "../src/backends/enforce/seccomp.ts";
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
  await space.shell("kill -9 $PPID");
  await resultOf(space, "1");
  expect(await space.files.list()).toEqual(["bunfig.toml", "plant.ts"]);
});

test("a link to a host file leads nowhere", async () => {
  const canary = `${folder()}/canary`;
  writeFileSync(canary, "secret", { mode: 0o666 });
  const space = await open();
  await outputOf(space, `ln -s ${canary} link`);
  await expect(space.files.read("link")).rejects.toMatchObject({ code: "file_not_found" });
  await space.files.write("link", "changed");
  await space.close();
  expect((await exec("cat", [canary])).stdout).toBe("secret");
});

describe("the system call filter", () => {
  // Each has invalid arguments, so it does nothing where it is allowed.
  const calls = {
    ptrace: [{ x64: 101, arm64: 117 }, [2, 0x7fffffff], "EPERM"],
    keyctl: [{ x64: 250, arm64: 219 }, [-1], "EPERM"],
    unshare: [{ x64: 272, arm64: 97 }, [1], "EPERM"],
    setns: [{ x64: 308, arm64: 268 }, [-1], "EPERM"],
    mount: [{ x64: 165, arm64: 40 }, [0, 0], "EPERM"],
    "clone with a namespace": [{ x64: 56, arm64: 220 }, [0x10000200], "EPERM"],
    clone3: [{ x64: 435, arm64: 435 }, [0], "ENOSYS"],
    fsconfig: [{ x64: 431, arm64: 431 }, [-1], "ENOSYS"],
    TIOCSTI: [{ x64: 16, arm64: 29 }, [-1, 0x5412], "EPERM"],
    "TIOCLINUX with a high bit": [{ x64: 16, arm64: 29 }, [-1, 2 ** 32 + 0x541c], "EPERM"],
    "a packet socket": [{ x64: 41, arm64: 198 }, [17, 9], "EAFNOSUPPORT"],
  };

  test.each(Object.entries(calls))("refuses %s", async (_, [numbers, args, errno]) => {
    const code = `import ctypes, errno; c = ctypes.CDLL(None, use_errno=True)
c.syscall(*map(ctypes.c_long, [${[numbers[process.arch], ...args, 0, 0, 0, 0].slice(0, 7)}])); print(errno.errorcode[ctypes.get_errno()])`;
    expect((await (await open()).run(code, python)).stdout).toBe(`${errno}\n`);
    expect((await exec(PYTHON, ["-c", code])).stdout).toMatch(new RegExp(`^(?!${errno})E`));
  });

  test("kills a call with another architecture's number", async () => {
    const code = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)";
    expect((await (await open()).run(code, python)).error.message).toContain("SIGSYS");
    expect((await exec(PYTHON, ["-c", code])).code).toBe(0);
  });

  test("is refused for a processor that it has no numbers for", () => {
    expect(() => seccompFilter({}, "riscv64")).toThrow(/riscv64/);
  });
});

describe("where isolation cannot be had", () => {
  const program = `
    const refusal = await createSpace().catch((error) => error);
    console.log(JSON.stringify({ code: refusal.code, message: refusal.message, status: await status() }));`;
  const noDocker = { DOCKER_HOST: "unix:///nonexistent/docker.sock" };

  test("a failing bubblewrap refuses the space, with its words and a fix", async () => {
    const bin = folder();
    writeFileSync(`${bin}/bwrap`, "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1", {
      mode: 0o755,
    });
    const { code, message, status } = JSON.parse(
      (await runHost(program, { env: { PATH: `${bin}:/usr/bin:/bin`, ...noDocker } })).stdout,
    );
    expect([code, status.available]).toEqual(["isolation_unavailable", false]);
    expect(message).toMatch(/No permissions to create new namespace.*(user namespaces|--security-opt)/);
    expect(status.checks[0]).toMatchObject({ ok: false, fix: expect.any(String) });
  });

  test("a missing bubblewrap names its package", async () => {
    const { code, message } = JSON.parse((await runHost(program, { env: { PATH: folder(), ...noDocker } })).stdout);
    expect([code, message]).toEqual(["isolation_unavailable", expect.stringContaining("apt-get install bubblewrap")]);
  });

  test.each([
    [
      "bwrap: setting up uid map: Permission denied",
      { "/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1" },
      false,
      "apparmor_parser",
    ],
    [
      "bwrap: No permissions to create new namespace",
      { "/proc/sys/user/max_user_namespaces": "0" },
      false,
      "sysctl -w user.max_user_namespaces",
    ],
    ["bwrap: No permissions to create new namespace", {}, true, "seccomp=unconfined"],
    ["bwrap: Can't mount proc on /newroot/proc", {}, true, "systempaths=unconfined"],
    ["bwrap: Creating new namespace failed", { "/proc/version": "4.4.0-19041-Microsoft" }, false, "WSL2"],
    ["bwrap: Unknown option --disable-userns", {}, false, "0.8"],
  ])("%j has its own fix", (complaint, files, inContainer, fix) => {
    expect(diagnose(complaint, "/usr/bin/bwrap", { read: (path) => files[path] ?? "", inContainer }).fix).toContain(
      fix,
    );
  });
});
