// The options of `createSpaces` that choose and set up a backend.
import { z } from "zod";
import { pathSchema } from "./fields.ts";

export const backendOptions = z.strictObject({
  backend: z.enum(["auto", "bubblewrap"]).optional(),
  python: pathSchema.optional(),
});

export type BackendOptions = z.input<typeof backendOptions>;
