import { SpaceError } from "../protocol/errors.ts";
import type { SpaceOptions } from "../spaces/settings.ts";
import type { SpaceRequest } from "./space-request.ts";

export function narrow(server: SpaceOptions, request: SpaceRequest): SpaceOptions {
  const { metadata, env, expiresAfter, from, sleepAfter, files: _, ...rest } = request;
  const [other] = Object.keys(rest);
  if (other) throw new SpaceError("forbidden", `${other} can only be set in the server's configuration.`);
  return { ...server, metadata, env: { ...env, ...server.env }, expiresAfter, from, sleepAfter };
}
