// From what is kept of a request to a space's options, at its creation and again after a restart.
import type { SpaceOptions } from "../spaces/settings.ts";
import { OWN_KEY } from "../store/api-keys.ts";
import type { Tools } from "../tools/tool.ts";
import type { OnExcess } from "./narrow/excess.ts";
import { type Ceiling, narrow } from "./narrow/options.ts";
import type { Sources } from "./narrow/sources.ts";
import { joinTools } from "./narrow/tools.ts";
import type { SpaceRequest } from "./space-request.ts";

/** By a door's name, what it keeps with a space. It is stored encrypted, and a fork has the same. */
export type DoorData = Record<string, unknown>;

/** The tools that a door adds to a space that has its data, when the space is made and again after a restart. */
export type DoorTools<Data> = (data: Data, tenant: string) => Tools | Promise<Tools>;

/** A space and its forks share one such object while they are in memory, and with it their sources. */
export type Kept = { request: SpaceRequest; doors: DoorData };

export class Blueprints {
  readonly doors = new Map<string, DoorTools<never>>();
  readonly #ceiling: Ceiling;
  readonly #data: string;
  readonly #sources = new WeakMap<Kept, Sources>();

  constructor(ceiling: Ceiling, data: string) {
    this.#ceiling = ceiling;
    this.#data = data;
  }

  async optionsFor(
    tenant: string,
    kept: Kept,
    onExcess: OnExcess,
    files?: SpaceRequest["files"],
  ): Promise<SpaceOptions> {
    const { request, doors } = kept;
    const server = this.#ceiling.options;
    const options = narrow(this.#ceiling, { ...request, files }, onExcess);
    if (request.mcpServers || request.openapi) {
      const { sourcesOf } = await import("./narrow/sources.ts");
      this.#sources.set(kept, await sourcesOf(request, server.policy?.network?.allow ?? [], onExcess));
    }
    const fromDoors = await Promise.all(
      Object.entries(doors).map(([name, data]) => this.doors.get(name)?.(data as never, tenant) ?? {}),
    );
    const skills = (tenant === OWN_KEY && server.skills) || `${this.#data}/skills/${tenant}`;
    return { ...options, skills, tools: this.toolsFor(kept, fromDoors, onExcess) };
  }

  /** The server's, the request's sources, and these. */
  toolsFor(kept: Kept, more: Tools[], onExcess: OnExcess): Tools {
    const added = more.map((tools): [string, Tools] => ["tools", tools]);
    return joinTools(this.#ceiling.options, [...(this.#sources.get(kept) ?? []), ...added], onExcess);
  }

  /** Ends the connections of the request's sources, unless another space has them too. */
  release(kept: Kept, isShared: () => boolean): void {
    const sources = this.#sources.get(kept);
    if (sources && !isShared())
      void Promise.allSettled(sources.flatMap(([, tools]) => Object.values(tools).map((source) => source.close())));
  }
}
