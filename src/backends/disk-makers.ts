// Which backend made a disk. "auto" may choose another than last time, and none can open or remove another's.
import { existsSync } from "node:fs";
import { SpaceError } from "../protocol/errors.ts";
import type { SandboxSpec } from "./backend.ts";

/** The file that each keeps in a disk's folder. */
export const RECORDS = { bubblewrap: "disk.json", docker: "volumes.json" };
/** Kubernetes has only this file, beside those folders. */
export const KUBERNETES_MARK = "kubernetes.id";

/** Nothing if it is missing or was never finished. */
export function makerOf(folder: string, name: string): string | undefined {
  if (name === KUBERNETES_MARK || name.startsWith("agent-spaces-")) return "kubernetes";
  return Object.entries(RECORDS).find(([, file]) => existsSync(`${folder}/${name}/${file}`))?.[0];
}

/** Otherwise its files would be reported as gone, with the advice to close the space. */
export function refuseForeignDisk(disk: SandboxSpec["disk"], backend: string, reason: string): void {
  const maker = disk?.name && makerOf(disk.folder, disk.name);
  if (!maker || maker === backend) return;
  throw new SpaceError(
    "data_unavailable",
    `The space's files are kept by the backend "${maker}", but this host uses "${backend}", since ${reason}`,
    `They are untouched: start the host with the backend "${maker}".`,
  );
}
