import { createHash, randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { outputOf } from "../support.ts";
import { codeOf } from "./support.ts";

export function files({ open }) {
  test("files of any name are written, read and deleted", async () => {
    const space = await open({ files: { "given.bin": new Uint8Array([0, 255]) } });
    const { files } = space;
    expect(await files.readBytes("given.bin")).toEqual(new Uint8Array([0, 255]));
    for (const path of ["a b+c", "50%", "%2e%2e", "what?x=1#y", "..x", "../tmp/up", "/tmp/absolute", "é/\n\\"]) {
      await files.write(path, `\uFEFF${path}`);
      expect(await outputOf(space, 'tail -c +4 "$FILE"', { env: { FILE: path } })).toBe(path);
      expect(await files.read(path)).toBe(`\uFEFF${path}`);
      await files.delete(path);
      expect(await codeOf(files.read(path))).toBe("file_not_found");
    }
    expect(await codeOf(files.read("."))).toBe("is_a_folder");
    expect(await codeOf(files.read(""))).toBe("invalid_options");
  });

  test("file operations apply in the order of their calls", async () => {
    const { files } = await open();
    const done = await Promise.all([
      files.write("d/a", "one"),
      files.edit("d/a", [{ oldText: "one", newText: "two" }]),
      files.move("d/a", "d/b"),
      files.mkdir("e"),
      files.read("d/b"),
    ]);
    expect(done.slice(2)).toMatchObject([{ path: "/workspace/d/b" }, { type: "folder" }, "two"]);
    expect(await files.list()).toEqual(["d/", "e/"]);
    expect(await files.list("d", { recursive: true })).toEqual(["d/b"]);
    expect((await files.entries(".", { depth: 2 })).map(({ name }) => name)).toEqual(["d", "b", "e"]);
    expect(await files.stat("d/b")).toMatchObject({ type: "file", size: 3 });
    expect(await files.grep("t.o")).toEqual([{ file: "d/b", line: 1, text: "two" }]);
    expect(await codeOf(files.edit("d/b", [{ oldText: "one", newText: "" }]))).toBe("edit_failed");
    expect(await codeOf(files.mkdir("e"))).toBe("file_exists");
  });

  test("a large file is streamed, and one that is aborted or does not fit leaves the old content", async () => {
    const { files } = await open({ limits: { diskMb: 32 } });
    const [piece, sent, got] = [randomBytes(1 << 20), createHash("sha1"), createHash("sha1")];
    async function upload(path, pieces) {
      const writer = files.writeStream(path).getWriter();
      for (let count = 0; count < pieces; count++) await writer.write(piece);
      return writer;
    }
    await (await upload("big", 12)).close();
    await (await upload("big", 2)).abort();
    expect(await codeOf(upload("big", 64).then((writer) => writer.close()))).toBe("disk_full");
    for (let count = 0; count < 12; count++) sent.update(piece);
    for await (const chunk of files.readStream("big")) got.update(chunk);
    expect(got.digest("hex")).toBe(sent.digest("hex"));
    expect(await codeOf(files.readStream("none").getReader().read())).toBe("file_not_found");
  });

  test("a folder is watched", async () => {
    const { files } = await open();
    const watch = await files.watch();
    await files.mkdir("new");
    expect((await watch.next()).value).toEqual({ type: "create", name: "new", path: "/workspace/new" });
    const next = watch.next();
    await watch.return();
    expect((await next).done).toBe(true);
    expect(await codeOf(files.watch("none"))).toBe("file_not_found");
  });
}
