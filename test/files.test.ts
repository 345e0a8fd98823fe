import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { open, outputOf } from "./support.ts";

describe("files", () => {
  test("are written with their folders, and read as text or bytes", async () => {
    const bytes = new Uint8Array([0, 200, 255]);
    const space = await open({ files: { "a/b/☃ c.txt": "snow ☃", raw: bytes, empty: "" } });
    expect([
      await space.files.read("/workspace/a/b/☃ c.txt"),
      await space.files.readBytes("raw"),
      await space.files.read("empty"),
    ]).toEqual(["snow ☃", bytes, ""]);
    expect(await outputOf(space, "cat a/b/*")).toBe("snow ☃");
  });

  test.each([2 ** 20 - 1, 2 ** 20, 3 * 2 ** 20 + 1])("of %i bytes come back whole", async (size) => {
    const { files } = await open();
    const content = Buffer.alloc(size, "0123456");
    await files.write("f", content);
    expect(content.equals(await files.readBytes("f"))).toBe(true);
  });

  test("apply in the order of the calls", async () => {
    const { files } = await open();
    const results = await Promise.all([
      files.write("f", "x".repeat(3e6)),
      files.write("f", "a"),
      files.edit("f", [{ oldText: "a", newText: "b" }]),
      files.read("f"),
      files.delete("f"),
      files.list(),
    ]);
    expect([results[3], results[5]]).toEqual(["b", []]);
  });

  test("keep their mode and their links when written again", async () => {
    const space = await open();
    await outputOf(space, "touch real; chmod 750 real; ln -s real link");
    await space.files.write("link", "new");
    expect(await outputOf(space, "stat -c %a real; readlink link; cat real")).toBe("750\nreal\nnew");
  });

  test("are listed, searched and deleted", async () => {
    const { files } = await open({
      files: { "b.txt": "one\r\ntwo 2\r\n", "d/e/-f.txt": "two: 3", ".hidden": "two", ".git/x": "two" },
    });
    expect(await files.list()).toEqual([".git/", ".hidden", "b.txt", "d/"]);
    expect(await files.list("./d", { recursive: true })).toEqual(["./d/e/-f.txt"]);
    expect(await files.grep("tw.|-x")).toEqual([
      { file: ".hidden", line: 1, text: "two" },
      { file: "b.txt", line: 2, text: "two 2" },
      { file: "d/e/-f.txt", line: 1, text: "two: 3" },
    ]);
    expect([await files.grep("\\d$", "b.txt"), await files.grep("--none")]).toEqual([
      [{ file: "b.txt", line: 2, text: "two 2" }],
      [],
    ]);
    await expect(files.grep("(")).rejects.toThrow(/unclosed group/);
    await files.delete("d");
    expect(await files.list()).not.toContain("d/");
  });

  test("that cannot be used give the cause", async () => {
    const space = await open({ files: { "d/f": "" } });
    await outputOf(space, "mkfifo pipe");
    for (const method of ["read", "delete", "list", "grep"]) {
      await expect(method === "grep" ? space.files.grep("a", "no") : space.files[method]("no")).rejects.toMatchObject({
        code: "file_not_found",
        message: expect.stringContaining('"no"'),
      });
    }
    await expect(space.files.read("d")).rejects.toThrow("is a folder");
    await expect(space.files.read("pipe")).rejects.toThrow("regular file");
    await expect(space.files.read("/dev/zero")).rejects.toThrow("regular file");
    await expect(space.files.write("d/f/g", "")).rejects.toThrow("where a folder is needed");
    await expect(space.files.write("/etc/x", "")).rejects.toThrow("read-only");
    await expect(space.files.delete(".")).rejects.toThrow("whole workspace");
  });

  test("lose nothing to a full disk", async () => {
    const { files } = await open({ files: { f: "old" }, limits: { diskMb: 2 } });
    await expect(files.write("f", new Uint8Array(3 * 2 ** 20))).rejects.toMatchObject({ code: "disk_full" });
    expect([await files.read("f"), await files.list()]).toEqual(["old", ["f"]]);
  });

  test("stream in and out, and an aborted stream leaves the old content", async () => {
    const space = await open({ limits: { memoryMb: 100 } });
    const [sent, received] = [createHash("md5"), createHash("md5")];
    const writer = space.files.writeStream("big").getWriter();
    for (let n = 0; n < 100; n++) {
      const chunk = Buffer.alloc(3_000_000, n);
      sent.update(chunk);
      await writer.write(chunk);
    }
    await writer.close();
    const aborted = space.files.writeStream("big").getWriter();
    await aborted.write("partial");
    await aborted.abort();
    for await (const chunk of space.files.readStream("big")) received.update(chunk);
    expect([received.digest("hex"), await space.files.list()]).toEqual([sent.digest("hex"), ["big"]]);
    await expect(space.files.read("big")).rejects.toMatchObject({ code: "file_too_large" });
  });

  test("a stream fails, and does not start over, if the file service is killed under it", async () => {
    const space = await open({ files: { f: "old", big: new Uint8Array(5 * 2 ** 20) } });
    const [writer, reader] = [space.files.writeStream("f").getWriter(), space.files.readStream("big").getReader()];
    await Promise.all([writer.write("first half"), reader.read()]);
    await space.shell("kill -9 $(grep -l 'files[.]cjs' /proc/[0-9]*/cmdline | cut -d/ -f3); sleep 0.05");
    await expect(writer.write("second half").then(() => writer.close())).rejects.toMatchObject({ code: "file_failed" });
    await expect(reader.read().then(() => reader.read())).rejects.toMatchObject({ code: "file_failed" });
    expect(await space.files.read("f")).toBe("old");
  });
});

describe("an edit", () => {
  test.each([
    ["a $& b", [["$&", "$1"]], "a $1 b"],
    [
      "one two",
      [
        ["one", "1"],
        ["1 two", "12"],
      ],
      "12",
    ],
    ["\uFEFFa\r\nb\r\nc\r\n", [["a\nb", "a\nx\nb"]], "\uFEFFa\r\nx\r\nb\r\nc\r\n"],
  ])("of %j", async (content, edits, expected) => {
    const { files } = await open({ files: { f: content } });
    await files.edit(
      "f",
      edits.map(([oldText, newText]) => ({ oldText, newText })),
    );
    expect(await files.read("f")).toBe(expected);
  });

  test.each([
    ["missing", /edit 2, "missing", was not found/],
    ["b", /more than once.*lines 2 and 3/],
  ])("whose oldText is %j changes nothing", async (oldText, message) => {
    const { files } = await open({ files: { f: "a\nb\nb" } });
    await expect(
      files.edit("f", [
        { oldText: "a", newText: "z" },
        { oldText, newText: "" },
      ]),
    ).rejects.toMatchObject({ code: "edit_failed", message: expect.stringMatching(message) });
    expect(await files.read("f")).toBe("a\nb\nb");
  });
});

describe("the shell", () => {
  test("takes a folder, variables and input", async () => {
    const space = await open({ env: { A: "1", B: "1" }, files: { "d/f": "" } });
    expect(await outputOf(space, "pwd; echo $A$B; wc -c", { cwd: "d", env: { B: "2" }, stdin: "x".repeat(1e6) })).toBe(
      "/workspace/d\n12\n1000000\n",
    );
    expect(await outputOf(space, "cat; true", {})).toBe("");
    expect(await outputOf(space, "true", { stdin: new Uint8Array(1e6) })).toBe("");
    expect((await space.shell("true", { cwd: "none" })).error.message).toContain('"none"');
  });

  test("gives a failure's code and both streams", async () => {
    const run = await (await open()).run("echo a\r\necho b > /dev/stderr; yes | head -1; exit 7", { language: "bash" });
    expect(run).toMatchObject({ status: "failed", exitCode: 7, stdout: "a\ny\n", stderr: "b\n" });
  });

  test("takes a command of 900 KB", async () => {
    expect(await outputOf(await open(), `wc -c <<'END'\n${"☃ $x *\n".repeat(100_000)}END\necho $#`)).toBe(
      "900000\n0\n",
    );
  });
});

describe("entries", () => {
  const fails = (promise, code) => expect(promise).rejects.toMatchObject({ code });

  test("are described, made and moved, also by way of /home/user", async () => {
    const space = await open({ files: { "d/e/a": "abc", ".gitignore": "d" } });
    const { files } = space;
    await space.shell("cd /home/user; ln -s d/e/a link; chmod 640 d/e/a; touch -d @5 d/e/a");
    expect(await files.stat("d/e/a")).toEqual({
      name: "a",
      path: "/workspace/d/e/a",
      type: "file",
      size: 3,
      mode: 0o640,
      modifiedAt: 5000,
    });
    expect(await files.stat("/home/user/link")).toMatchObject({
      path: "/home/user/link",
      type: "link",
      target: "d/e/a",
    });
    expect(await files.stat("/home/user")).toMatchObject({ type: "folder" });
    expect((await files.entries("/home/user", { depth: 2 })).map(({ name }) => name)).toEqual([
      ".gitignore",
      "d",
      "e",
      "link",
    ]);
    expect(await files.mkdir("x/y")).toMatchObject({ path: "/workspace/x/y", type: "folder" });
    await files.move("d", "new/d");
    await files.move("new", "/tmp/far");
    expect(await files.stat("/tmp/far/d/e/a")).toMatchObject({ size: 3, mode: 0o640, modifiedAt: 5000 });
    expect(await files.list()).toEqual([".gitignore", "link", "x/"]);
  });

  test("have errors that can be told apart", async () => {
    const { files } = await open({
      files: { "d/a": "", "e/b": "", fixed: "1" },
      policy: { files: { readOnly: ["fixed"] } },
    });
    for (const missing of [files.stat("no"), files.entries("no"), files.move("no", "x/y"), files.watch("no")].map(
      (one) => fails(one, "file_not_found"),
    ))
      await missing;
    await fails(files.mkdir("d"), "file_exists");
    await fails(files.move("d", "e"), "file_exists");
    for (const use of ["entries", "mkdir", "watch"]) await fails(files[use]("d/a"), "not_a_folder");
    await fails(files.write("d/a/b", ""), "not_a_folder");
    await fails(files.read("d"), "is_a_folder");
    await fails(files.move("d/a", "e"), "is_a_folder");
    await fails(files.mkdir("/usr/x"), "file_forbidden");
    await fails(files.move("fixed", "/tmp/fixed"), "file_forbidden");
    await fails(files.delete("/home/user/"), "file_forbidden");
    expect([await files.list(), await files.list("/tmp")]).toEqual([["d/", "e/", "fixed"], ["/tmp/home/"]]);
  });
});

describe("a watch", () => {
  async function until(watch, last) {
    const seen = [];
    while (seen.at(-1) !== last) seen.push(await watch.next().then(({ value }) => `${value.type} ${value.name}`));
    return [...new Set(seen)];
  }

  test("tells each kind of event, and looks into new folders if it is recursive", async () => {
    const space = await open({ files: { "d/old": "" } });
    const [flat, deep] = [await space.files.watch("d"), await space.files.watch("d", { recursive: true })];
    await space.shell("cd d; echo > a; chmod 600 a; mv a b; rm b; mkdir -p e/f; : > e/f/g");
    const events = ["create a", "write a", "chmod a", "rename a", "create b", "remove b", "create e"];
    expect((await until(deep, "create e/f/g")).slice(0, -1)).toEqual([...events, "create e/f"]);
    await space.files.write("d/old", "new");
    expect(await until(flat, "write old")).toEqual([...events, "create old", "write old"]);
  });

  test("ends with its signal, its folder or its space, and fails if it falls far behind", async () => {
    const space = await open({ files: { "d/a": "" } });
    const controller = new AbortController();
    const [aborted, removed, flooded, closed] = await Promise.all([
      space.files.watch("/tmp", { signal: controller.signal }),
      ...["d", ".", "/dev/shm"].map((path) => space.files.watch(path)),
    ]);
    const drain = async (watch) => {
      for await (const _ of watch);
    };
    const endings = [aborted, removed, closed].map(drain);
    controller.abort();
    await space.shell("rm -r d; seq 6000 | xargs touch; sleep 1");
    await Promise.all(endings.slice(0, 2));
    await expect(drain(flooded)).rejects.toThrow("events behind");
    await space.close();
    await endings[2];
  });
});
