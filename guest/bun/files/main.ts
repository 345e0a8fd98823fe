// The file service. It runs inside the space, so the host never resolves a path that guest code could have
// turned into a link, and in a process of its own, so slow work here holds up nothing else.
import fs from "node:fs";
import { resolve } from "node:path";
import { messageOf, SpaceError } from "../../../src/protocol/errors.ts";
import type { Bounds, FileRequest } from "../../../src/protocol/file-messages.ts";
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import type { Edit } from "../../../src/protocol/operations.ts";
import { HostSocket, readProcessNumber } from "../host-socket.ts";
import { applyEdits } from "./edit.ts";
import { entries, makeFolder, move, stat } from "./entries.ts";
import { grep, list } from "./find.ts";
import { inOrder } from "./order.ts";
import { changedSince } from "./own-files.ts";
import { forget } from "./sessions.ts";
import { abandon, readPiece, readWhole, writePiece, writeWhole } from "./transfers.ts";
import { watch } from "./watch.ts";
import { type Input, runWorkspaceTool } from "./workspace-tools.ts";

function remove(path: string): void {
  if ([WORKSPACE, "/home/user"].some((whole) => `${whole}/`.startsWith(resolve(path).replace(/\/?$/, "/")))) {
    throw new SpaceError("file_forbidden", `"${path}" is the whole workspace. Delete the files in it by name.`);
  }
  if (fs.lstatSync(path).isDirectory()) fs.rmSync(path, { recursive: true });
  else fs.unlinkSync(path);
}

function perform(request: FileRequest, value: unknown): unknown {
  switch (request.type) {
    case "read":
      return readPiece(request);
    case "write":
      return writePiece(request, value as Uint8Array);
    case "abandon":
      forget(request.transfer);
      return abandon(request.transfer);
    case "edit":
      return writeWhole(request.path, applyEdits(request.path, readWhole(request.path), value as Edit[]));
    case "delete":
      return remove(request.path);
    case "list":
      return list({ path: request.path, includeIgnored: true, threads: 0 }, request.recursive);
    case "grep":
      return grep({ ...request, includeIgnored: false }, request.pattern);
    case "stat":
      return stat(request.path);
    case "entries":
      return entries(request.path, request.depth);
    case "mkdir":
      return makeFolder(request.path);
    case "move":
      return move(request.path, request.to);
    case "watch":
      return watch(request);
    case "pack":
      return import("./pack.ts").then(({ packPiece }) => packPiece(request, value as Bounds));
    case "unpack":
      return import("./unpack.ts").then(({ unpackPiece }) => unpackPiece(request, value));
    case "changed":
      return changedSince(request.since, value as Bounds);
    case "tool":
      return runWorkspaceTool(request, value as Input);
  }
}

function explain(error: unknown, path = "."): SpaceError {
  if (error instanceof SpaceError) return error;
  switch ((error as NodeJS.ErrnoException).code) {
    case "ENOENT":
      return new SpaceError("file_not_found", `"${path}" does not exist. Relative paths start at ${WORKSPACE}.`);
    case "ENOSPC":
    case "EDQUOT":
    case "EFBIG":
      return new SpaceError("disk_full", `No disk space is left for "${path}". Delete files, or raise limits.diskMb.`);
    case "EROFS":
      return new SpaceError(
        "file_forbidden",
        `"${path}" is read-only. Write under ${WORKSPACE}, /tmp or a writable mount, to a path that policy.files does not guard.`,
      );
    case "EPERM":
    case "EACCES":
      return new SpaceError(
        "file_forbidden",
        `"${path}" is read-only or closed to the space's user, or hidden by policy.files. Check its mode and owner.`,
      );
    case "EBUSY":
      return new SpaceError(
        "file_forbidden",
        `"${path}" is or holds a mount or a path that policy.files guards, so it stays.`,
      );
    case "EEXIST":
    case "ENOTDIR":
      return new SpaceError("not_a_folder", `"${path}" has a file where a folder is needed. Check the path.`);
    case "EISDIR":
      return new SpaceError("is_a_folder", `"${path}" is a folder. Name a file in it.`);
    case "ENOTEMPTY":
      return new SpaceError("file_exists", `"${path}" is a folder that is not empty. Delete it first.`);
    default:
      return new SpaceError("file_failed", `"${path}" could not be used: ${messageOf(error)}`);
  }
}

function answer(request: FileRequest & { id: number }, value: unknown): void {
  const { path } = request.type === "tool" ? (value as Input) : request;
  const changes = /write|edit|delete|mkdir|move/.test(request.type === "tool" ? request.name : request.type);
  const fail = (error: unknown): void => {
    const { code, message } = explain(error, request.type === "move" ? `${path}" or "${request.to}` : path);
    host.queue({ type: "reply", id: request.id, error: code }, message);
  };
  const succeed = (result: unknown): void => host.queue({ type: "reply", id: request.id }, result);
  try {
    const act = (): unknown => perform(request, value);
    // A watch waits for changes, so they cannot wait for it. A move touches two places.
    const result = request.type === "watch" ? act() : inOrder(request.type === "move" ? "/" : path, changes, act);
    if (result instanceof Promise)
      void result
        .then(succeed)
        .catch(fail)
        .then(() => host.flush());
    else succeed(result);
  } catch (error) {
    fail(error);
  }
  host.flush();
}

// A write past the limit on a file's size then fails, and does not kill.
process.on("SIGXFSZ", () => {});
process.chdir(WORKSPACE);
let isExpecting = false;
const host: HostSocket = new HostSocket((message, frame) => {
  answer(message as FileRequest & { id: number }, frame.value());
  if (isExpecting) return;
  // A program that works through files sends its next request within moments.
  isExpecting = true;
  queueMicrotask(() => {
    isExpecting = false;
    host.readSoonOrYield();
  });
});
host.greet({ role: "service", process: readProcessNumber() });
host.listen(true);
