// How the backend's objects are named and marked.
import { randomBytes } from "node:crypto";

export const LABELS = { "app.kubernetes.io/managed-by": "agent-spaces" };

/** A label: "space", "listener" or "host". */
export const ROLE = "agent-spaces/role";
/** A label on a disk that outlives its host: the folder of disks that it belongs to. */
export const FOLDER = "agent-spaces/folder";
/** An annotation on a pod: the one sandbox that may use it. */
export const HOLDER = "agent-spaces/holder";

export const newName = (kind: string): string => `agent-spaces-${kind}-${randomBytes(10).toString("hex")}`;
