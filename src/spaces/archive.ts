// A space's files as a whole: packing, unpacking, and whether any has changed. The guest does the work.
import type { FileService } from "./file-service.ts";
import type { Settings } from "./settings.ts";
import type { Archive } from "./snapshots.ts";

// biome-ignore lint/correctness/useYield: not built yet
export async function* pack(_service: FileService, _settings: Settings): Archive {
  throw new Error("Packing is not built yet.");
}

export async function unpack(_service: FileService, _archive: Archive): Promise<void> {}

/** The path of a file or folder that a space can write and that has changed since `time`, if there is one. */
export async function changedSince(
  _service: FileService,
  _settings: Settings,
  _time: number,
): Promise<string | undefined> {
  return undefined;
}
