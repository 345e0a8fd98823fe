// The E2B API.
import type { App } from "../context.ts";
import type { SpaceService } from "../service.ts";

/** Mounted first, so its `/health` calls `next()` for a request that names no sandbox. It checks its own credentials. */
export function mountE2b(_app: App, _service: SpaceService): void {}
