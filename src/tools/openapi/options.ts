import { z } from "zod";
import { isRecord } from "../../protocol/record.ts";

export type Fields = Record<string, unknown>;

export const isWeb = (url: URL): boolean => url.protocol === "http:" || url.protocol === "https:";

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
export const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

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
  headers: z
    .record(
      z.string().regex(HEADER_NAME, "is not a header's name"),
      z.string().trim().regex(HEADER_VALUE, "a header holds one line of Latin-1 text"),
    )
    .optional(),
  query: z.record(z.string().min(1), z.string()).optional(),
  allowExternalRefs: z.boolean().optional(),
});

export type OpenApiOptions = z.input<typeof openapiOptions>;
