// Which backend runs the spaces.
import type { BackendOptions } from "../protocol/backend-options.ts";
import type { Backend } from "./backend.ts";
import { BubblewrapBackend } from "./bubblewrap/backend.ts";

export function chooseBackend({ python }: BackendOptions): Backend {
  return new BubblewrapBackend(python);
}
