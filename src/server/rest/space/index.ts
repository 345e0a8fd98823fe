// The routes under /v1/spaces/{id}/.
import { offersSchema } from "../../../protocol/callers.ts";
import type { SpaceService } from "../../service.ts";
import type { Route } from "../route.ts";
import { Feeds } from "./feeds.ts";
import { fileRoutes } from "./files.ts";
import { knowledgeRoutes } from "./knowledge.ts";
import { lifetimeRoutes } from "./lifetime.ts";
import { Lines } from "./lines.ts";
import { processRoutes } from "./processes.ts";
import { programRoutes } from "./programs.ts";
import { runRoutes } from "./runs.ts";
import { Seats } from "./seats.ts";
import { routesUnder } from "./space-route.ts";

export function spaceRoutes(service: SpaceService): Route[] {
  const feeds = new Feeds(service.stopping);
  const lines = new Lines(service.stopping);
  const seats = new Seats(service, service.replicas?.reach(lines) ?? lines);
  const under = routesUnder(async ({ caller, param }) => {
    const space = await service.find(caller, param("id"));
    await seats.of(caller, space);
    return space;
  });
  return [
    ...runRoutes(under, feeds, service),
    ...programRoutes(under, service),
    ...fileRoutes(under, feeds),
    ...processRoutes(under, feeds),
    ...knowledgeRoutes(under),
    ...lifetimeRoutes(under, service, seats),
    under(
      {
        method: "PUT",
        path: "/functions",
        name: "giveFunctions",
        summary: "Serve its functions from a client's own process",
        body: offersSchema,
      },
      (space, { caller, body }) => seats.give(caller, space, body),
    ),
    ...lines.routes,
  ];
}
