import { z } from "zod";
import { isRecord } from "../../protocol/record.ts";
import { headerName, headersSchema } from "../http/headers.ts";

export type Fields = Record<string, unknown>;

export const isWeb = (url: URL): boolean => url.protocol === "http:" || url.protocol === "https:";

function isBaseUrl(text: string): boolean {
  const url = URL.canParse(text) && new URL(text);
  return url && isWeb(url) && !url.username && !url.password && !url.search && !url.hash;
}

// No message repeats a value, which may be a credential.
export const openapiOptions = z.strictObject({
  spec: z.custom<string | URL | object>(
    (value) => (typeof value === "string" ? value !== "" : isRecord(value)),
    "expected a path, a URL or the document as an object",
  ),
  baseUrl: z
    .string()
    .refine(isBaseUrl, "expected a URL such as https://api.example.com/v1. Put credentials in headers or query")
    .optional(),
  headers: headersSchema.optional(),
  query: z.record(z.string().min(1), z.string()).optional(),
  responseHeaders: z.array(headerName.toLowerCase()).min(1).optional(),
  allowExternalRefs: z.boolean().optional(),
});

export type OpenApiOptions = z.input<typeof openapiOptions>;
