// The routes under /v1/spaces/{id}/.
import type { z } from "zod";
import type { SpaceService } from "../../service.ts";
import type { Route } from "../route.ts";

/** The name under which a space keeps its `creationFields`: see `SpaceService.addDoor`. */
export const REST_DOOR = "rest";

/** What `POST /v1/spaces` takes beside the space options. */
export const creationFields = {} satisfies z.ZodRawShape;

export function spaceRoutes(_service: SpaceService): Route[] {
  return [];
}
