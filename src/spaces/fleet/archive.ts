// A space's files as a whole: packing, unpacking, and whether any has changed. The guest does the work.
import { z } from "zod";
import { inWorkspace, maxFiles } from "../../backends/paths.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { Bounds } from "../../protocol/file-messages.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import type { FileRules } from "../../protocol/policy.ts";
import type { Files } from "../api/files.ts";
import { checkAnswer, type FileService } from "../guest/file-service.ts";
import type { Settings } from "../settings.ts";
import type { Archive } from "./snapshots.ts";

/** What tar adds to a file with a name of ordinary length. */
const ENTRY_BYTES = 2048;

const pieceSchema = z.instanceof(Uint8Array);
const changeSchema = z.string().max(8192).optional();

const absolute = (pattern: string): string => inWorkspace(pattern.replace(/^~(?=\/|$)/, HOME));

/** A tar of the workspace and the home folder, without mounts or hidden files. */
export async function* pack(service: FileService, { limits }: Settings): Archive {
  const { mounts } = await service.plan();
  const request = { type: "pack", path: WORKSPACE, transfer: service.newTransfer() } as const;
  // In memory, each of the two folders may hold `diskMb`.
  let room = 2 * limits.diskMb * 2 ** 20 + maxFiles(limits.diskMb) * ENTRY_BYTES;
  try {
    for (let first = true; ; first = false) {
      const piece = checkAnswer(pieceSchema, await service.ask({ ...request, first }, { mounts } satisfies Bounds));
      if (piece.length === 0) return;
      room -= piece.length;
      if (room < 0) {
        const problem = `The space's files are too large to copy under its disk limit of ${limits.diskMb} MB.`;
        throw new SpaceError("disk_full", `${problem} Delete some; a sparse file counts in full.`);
      }
      yield piece;
    }
  } finally {
    await service.abandon(request);
  }
}

/** `rules` are those that the archive's files have not been under yet. */
export async function unpack(service: FileService, archive: Archive, rules: FileRules = {}): Promise<void> {
  const { mounts, placed } = await service.plan();
  const request = { type: "unpack", path: WORKSPACE, transfer: service.newTransfer() } as const;
  const bounds: Bounds = {
    mounts,
    placed: placed.map(inWorkspace),
    readOnly: rules.readOnly?.map(absolute),
    hidden: rules.hidden?.map(absolute),
  };
  await service.ask({ ...request, first: true, last: false }, bounds);
  for await (const piece of archive) await service.ask({ ...request, first: false, last: false }, piece);
  await service.ask({ ...request, first: false, last: true });
}

/** A copy of the space must have these from its start, as nothing can write them later. */
export async function readOnlyFiles(service: FileService, files: Files): Promise<Record<string, Uint8Array>> {
  const contents: Record<string, Uint8Array> = {};
  for (const path of (await service.plan()).placed) {
    try {
      contents[path] = await files.readBytes(path);
    } catch (error) {
      // It is hidden.
      if ((error as SpaceError).code !== "file_forbidden") throw error;
    }
  }
  return contents;
}

/** The path of a file or folder that a space can write and that has changed since `time`, if there is one. */
export async function changedSince(service: FileService, time: number): Promise<string | undefined> {
  const { mounts } = await service.plan();
  const answer = await service.ask({ type: "changed", path: WORKSPACE, since: time }, { mounts } satisfies Bounds);
  return checkAnswer(changeSchema, answer);
}
