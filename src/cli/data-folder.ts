import { homedir } from "node:os";
import { resolve } from "node:path";
import { SpaceError } from "../protocol/errors.ts";

export type DataFlags = { data?: string; database?: string };

/** Not below the working folder, which people mount into spaces. */
export function dataFolder({ data }: DataFlags): string {
  if (data === "") throw new SpaceError("invalid_options", "--data is empty. Name a folder.");
  return resolve(data ?? `${process.env.XDG_DATA_HOME || `${homedir()}/.local/share`}/agent-spaces`);
}
