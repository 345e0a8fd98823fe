// The E2B API, which E2B's own SDKs speak. It only translates: a sandbox is a space. See docs/e2b.md.
import type { App } from "../context.ts";
import type { SpaceService } from "../service.ts";
import { commands } from "./commands.ts";
import { mountService } from "./connect.ts";
import { mountControl } from "./control.ts";
import { failureOf, jsonError } from "./errors.ts";
import { filesystem } from "./filesystem.ts";
import { mountInterpreter } from "./interpreter.ts";
import { Sandboxes } from "./sandboxes.ts";
import { mountTransfers } from "./transfers.ts";
import { watches } from "./watches.ts";

/** Mounted first, so its `/health` calls `next()` for a request that names no sandbox. It checks its own credentials. */
export function mountE2b(app: App, service: SpaceService): void {
  const sandboxes = new Sandboxes(service);
  mountControl(app, service, sandboxes);
  mountService(app, sandboxes, "process.Process", commands);
  mountService(app, sandboxes, "filesystem.Filesystem", {
    ...watches,
    methods: { ...filesystem.methods, ...watches.methods },
  });
  mountTransfers(app, sandboxes);
  mountInterpreter(app, sandboxes);
  app.get("/health", async (c, next) => {
    if (c.req.header("e2b-sandbox-id") === undefined) return next();
    return sandboxes.enter(c.env).then(
      () => new Response(null, { status: 204 }),
      (error) => jsonError(failureOf(error, c.env)),
    );
  });
}
