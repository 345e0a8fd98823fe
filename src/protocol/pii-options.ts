import { z } from "zod";

const mode = z.enum(["output", "strict"]);

export const piiSchema = z.union([mode, z.strictObject({ mode })]);

export type PiiOptions = z.input<typeof piiSchema>;
