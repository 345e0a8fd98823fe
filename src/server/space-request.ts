// What a client may say about a space that it wants: the space options, as JSON.
import { z } from "zod";
import { pathSchema } from "../protocol/fields.ts";
import { spaceOptions } from "../protocol/options.ts";

const content = z.union([z.string(), z.strictObject({ base64: z.base64() })], "expected text or { base64 }");
const entries = z.record(z.string(), z.record(z.string(), z.unknown()));

export const spaceRequest = spaceOptions.omit({ tools: true, embed: true, onApproval: true }).extend({
  files: z.record(pathSchema, content).optional(),
  mcpServers: entries
    .optional()
    .describe("Name to { url, headers? }, on hosts that the server's network policy allows."),
  openapi: entries.optional().describe("Name to { spec, baseUrl?, headers? }, where spec is a URL or the document."),
});

export type SpaceRequest = z.input<typeof spaceRequest>;
