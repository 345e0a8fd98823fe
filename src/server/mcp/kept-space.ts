import type { SpaceOptions } from "../../spaces/settings.ts";
import type { Space } from "../../spaces/space.ts";
import type { Spaces } from "../../spaces/spaces.ts";

/** Gives the same space each time, and opens one if there is none yet or it has ended. */
export function sameSpace(open: () => Promise<Space>, find: (id: string) => Promise<Space>): () => Promise<Space> {
  let latest: Promise<Space> | undefined;
  return () => {
    // Chained, so that calls that come together get one space.
    latest = latest ? latest.then(({ id }) => find(id)).catch(open) : open();
    return latest;
  };
}

export const keptSpace = (spaces: () => Spaces | Promise<Spaces>, options: SpaceOptions): (() => Promise<Space>) =>
  sameSpace(
    async () => (await spaces()).create(options),
    async (id) => (await spaces()).get(id),
  );
