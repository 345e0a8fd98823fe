// What every `Spaces` does alike. `start` gives `{ spaces, end? }`.
// It mounts nothing, and waits as long as the configuration allows, so it also suits containers and pods.
import { afterAll, beforeAll, describe, onTestFinished } from "vitest";
import { approvals } from "./approvals.ts";
import { files } from "./files.ts";
import { lifetime } from "./lifetime.ts";
import { runs } from "./runs.ts";
import { tools } from "./tools.ts";

export function contract(name, traits, start) {
  describe(name, () => {
    const subject = {
      ...traits,
      /** A space that is closed when the test ends. */
      async open(options) {
        const space = await subject.spaces.create(options);
        onTestFinished(() => space.close());
        return space;
      },
    };
    beforeAll(async () => void Object.assign(subject, await start()));
    afterAll(async () => {
      await subject.spaces.close();
      await subject.end?.();
    });
    for (const part of [runs, tools, approvals, files, lifetime]) part(subject);
  });
}
