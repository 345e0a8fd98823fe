import { z } from "zod";

export const packagesSchema = z.strictObject({
  python: z.array(z.string()).optional(),
  npm: z.array(z.string()).optional(),
});

export type Packages = z.input<typeof packagesSchema>;
