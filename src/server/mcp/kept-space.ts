import type { SpaceOptions } from "../../spaces/settings.ts";
import type { Space } from "../../spaces/space.ts";
import type { Spaces } from "../../spaces/spaces.ts";

/** Gives the same space each time, and makes one if there is none yet or it has ended. */
export function keptSpace(spaces: () => Spaces | Promise<Spaces>, options: SpaceOptions): () => Promise<Space> {
  let latest: Promise<Space> | undefined;
  const create = async (): Promise<Space> => (await spaces()).create(options);
  return () => {
    // Chained, so that calls that come together get one space.
    latest = latest ? latest.then(async ({ id }) => (await spaces()).get(id)).catch(create) : create();
    return latest;
  };
}
