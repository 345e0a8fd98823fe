// Counting a disk takes a walk, so the growth of its whole filesystem says when one is worth making.
import { statfsSync } from "node:fs";
import type { Usage } from "../backend.ts";

const odometers = new Map<string, { used: Usage; grown: Usage }>();
let grownAnywhere = 0;

/** All that the filesystem of `folder` has been seen to gain, with nothing taken off for what it lost. */
export function growthOf(folder: string): Usage {
  const { blocks, bfree, bsize, files, ffree } = statfsSync(folder);
  const used = { bytes: (blocks - bfree) * bsize, files: files - ffree };
  const last = odometers.get(folder) ?? { used, grown: { bytes: 0, files: 0 } };
  const gain = (kind: keyof Usage): number => Math.max(0, used[kind] - last.used[kind]);
  const grown = { bytes: last.grown.bytes + gain("bytes"), files: last.grown.files + gain("files") };
  grownAnywhere += gain("bytes");
  odometers.set(folder, { used, grown });
  return grown;
}

/** The bytes that `growthOf` has seen, over all folders. */
export const totalGrowth = (): number => grownAnywhere;
