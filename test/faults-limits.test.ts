// These fill the machine's cores and memory.
import { describe, expect, test } from "vitest";
import { expectUsable, files } from "./faults-support.ts";
import { open, outputOf, python, resultOf } from "./support.ts";

describe("a limit", () => {
  test.each([
    [
      "typescript",
      "console.log('so far'); const all = []; for (let i = 0; i < 100; i++) all.push(Buffer.alloc(2 ** 23, 1)); 1",
    ],
    ["python", "print('so far')\nall = [b'x' * 2**23 for _ in range(100)]"],
    [
      "python",
      "print('so far')\nimport ctypes, threading, time\nthreading.Timer(0.05, lambda: (b'x' * 2**29, time.sleep(5))).start()\nctypes.CDLL(None).pthread_exit(0)",
    ],
    ["bash", "echo so far; python3 -c \"all = [b'x' * 2**23 for _ in range(100)]\""],
    [
      "bash",
      "echo so far; for n in 1 2 3 4 5 6; do python3 -c \"import time; x = b'x' * 2**26; time.sleep(20)\" & done; wait -n; code=$?; kill $(jobs -p); wait; exit $code",
    ],
  ])("on memory stops a hog in %s (%#)", async (language, code) => {
    const space = await open({ files, limits: { memoryMb: 128 } });
    expect(await space.run(code, { language })).toMatchObject({
      status: "failed",
      stdout: "so far\n",
      error: { name: "MemoryLimitError", message: expect.stringContaining("128 MB") },
    });
    await expectUsable(space);
  });

  test("on memory leaves room for files, and counts shared pages once", async () => {
    const space = await open({ limits: { memoryMb: 128, diskMb: 400 } });
    await outputOf(space, "head -c 300M /dev/zero > big");
    const code =
      "import os, time\nx = b'x' * 2**26\nfor _ in range(4):\n    if os.fork() == 0:\n        time.sleep(0.3); os._exit(0)\n[os.wait()[1] for _ in range(4)]";
    expect(await resultOf(space, code, python)).toEqual([0, 0, 0, 0]);
  });

  test.each([
    ["bash", "echo so far; for n in {1..300}; do sleep 20 & done; wait"],
    ["bash", "echo so far; f() { if (($1 < 10)); then f $(($1 + 1)) | f $(($1 + 1)) & sleep 20; fi; }; f 0 &"],
    [
      "python",
      "print('so far')\nimport os, time\nfor _ in range(300):\n    if os.fork() == 0:\n        time.sleep(20); os._exit(0)",
    ],
    ["python", "print('so far')\nimport subprocess\nall = [subprocess.Popen(['sleep', '20']) for _ in range(300)]"],
    ["typescript", "console.log('so far'); for (let i = 0; i < 300; i++) Bun.spawn(['sleep', '20'])"],
  ])("on processes stops a storm in %s (%#)", async (language, code) => {
    const space = await open({ files, limits: { processes: 64 } });
    expect(await space.run(code, { language })).toMatchObject({
      status: "failed",
      stdout: "so far\n",
      error: { message: expect.stringContaining("limits.processes") },
    });
    await expectUsable(space);
  });

  test.each([
    ["typescript", "await Bun.write('big', Buffer.alloc(2 ** 24))"],
    ["python", "open('/tmp/big', 'wb').write(bytes(2**24))"],
    ["bash", "head -c 16M /dev/zero > /dev/shm/big"],
  ])("on disk stops %s, and another space still writes", async (language, code) => {
    const space = await open({ files, limits: { diskMb: 8 } });
    expect((await space.run(code, { language })).error.message).toMatch(/disk is full: its limit is 8 MB/);
    await expectUsable(space);
    await outputOf(await open({ limits: { diskMb: 8 } }), "head -c 7M /dev/zero > big");
  });

  test("on disk also bounds the number of files", async () => {
    const space = await open({ files, limits: { diskMb: 8 } });
    expect((await space.run("for n in range(500_000): open(f'f{n}', 'w').close()", python)).error.message).toContain(
      "too many files",
    );
    await outputOf(space, "find . -name 'f*' -delete");
    await expectUsable(space);
  });

  test("on CPU holds two spinning processes to one core's time", async () => {
    const space = await open({ limits: { cpus: 1 } });
    const spin = "timeout 1 sh -c 'while :; do :; done'";
    const { stderr } = await space.shell(`TIMEFORMAT='%R %U %S'; time (${spin} & ${spin}; wait)`);
    const [real, user, system] = stderr.split(" ").map(Number);
    expect((user + system) / real).toBeLessThan(1.25);
  });
});
