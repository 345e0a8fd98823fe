// What the routes under a space have in common: its path, finding it, and replies in which values survive.
import type { z } from "zod";
import { toWire } from "../../../protocol/values.ts";
import type { Space } from "../../../spaces/space.ts";
import { textOrBase64 } from "../../space-request.ts";
import type { Call, Route, RouteSpec } from "../route.ts";
import { route } from "../route.ts";

export const SPACE_PATH = "/v1/spaces/:id";

export const reply = (value: unknown, status = 200): Response =>
  new Response(toWire(value), { status, headers: { "content-type": "application/json" } });

/** A list that is short enough to be one page. */
export const whole = <Item>(items: Item[]): { items: Item[]; next: null } => ({ items, next: null });

export const contentSchema = textOrBase64.transform((given) =>
  typeof given === "string" ? given : Buffer.from(given.base64, "base64"),
);

export type SpaceRoute = <Body extends z.ZodType, Query extends z.ZodObject>(
  spec: RouteSpec<Body, Query>,
  handle: (space: Space, call: Call<z.output<Body>, z.output<Query>>) => unknown,
  replay?: (space: Space, call: Call<z.output<Body>, z.output<Query>>, note: string) => unknown,
) => Route;

/** Like `route`, with a path that starts at the space. */
export function routesUnder(find: (call: Call) => Promise<Space>): SpaceRoute {
  return (spec, handle, replay) => {
    const send = (value: unknown): unknown =>
      value === undefined || value instanceof Response ? value : reply(value, spec.status);
    return route(
      { ...spec, path: SPACE_PATH + spec.path },
      async (call) => send(await handle(await find(call), call)),
      replay && (async (call, note) => send(await replay(await find(call), call, note))),
    );
  };
}
