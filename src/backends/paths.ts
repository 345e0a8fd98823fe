import { posix } from "node:path";
import { WORKSPACE } from "../protocol/layout.ts";

/** The host's programs and libraries, which every space sees read-only. */
export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];

/** A link to the workspace, for code that was written for sandboxes whose working folder this is. */
export const WORKSPACE_ALIAS = "/home/user";

export const isWithin = (path: string, folder: string): boolean =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/" || folder.endsWith("/"));

/** A path of a space as an absolute one, by its text alone. */
export function inWorkspace(given: string): string {
  const path = posix.resolve(WORKSPACE, given);
  return isWithin(path, WORKSPACE_ALIAS) ? WORKSPACE + path.slice(WORKSPACE_ALIAS.length) : path;
}

/** The folders above a path, innermost first, without the root. */
export function foldersAbove(path: string): string[] {
  const end = path.lastIndexOf("/");
  return end > 0 ? [path.slice(0, end), ...foldersAbove(path.slice(0, end))] : [];
}

/** How many files and folders a disk limit allows. */
export const maxFiles = (diskMb: number): number => Math.max(10_000, diskMb * 256);

/** A path as /proc/self/mountinfo writes it, with spaces and backslashes in octal. */
export const unescapeMountPath = (path = ""): string =>
  path.replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
