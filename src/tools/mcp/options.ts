import { z } from "zod";
import { timeoutSchema } from "../../protocol/fields.ts";
import { headersSchema } from "../http/headers.ts";
import type { Fetch } from "../http/host-fetch.ts";

const text = z.string().regex(/^[^\0]*$/, "cannot hold a NUL character");
const address = z.url({ protocol: /^https?$/, error: "expected an http:// or https:// URL" });

const oauth = z
  .strictObject({
    grant: z.enum(["authorization_code", "client_credentials"]),
    clientId: text.min(1),
    clientSecret: text.min(1),
    issuer: address,
    clientMetadataUrl: address,
    scope: text,
    callbackPort: z.int().min(1).max(65535),
    store: text.min(1),
    onAuthorize: z.custom<(url: string) => unknown>((value) => typeof value === "function", "expected a function"),
    // Not typed as the SDK's, whose declarations every user would then have to compile.
    provider: z.custom<object>(
      (value) => typeof (Object(value).tokens ?? Object(value).token) === "function",
      "expected an auth provider of the MCP SDK",
    ),
  })
  .partial()
  .refine(({ provider, ...others }) => !provider || Object.keys(others).length === 0, "provider takes no other option")
  .refine(({ clientId, clientSecret }) => !clientSecret || clientId, "clientSecret needs clientId")
  .refine(({ grant, clientSecret }) => grant !== "client_credentials" || clientSecret, "this grant needs clientSecret")
  .refine(
    ({ clientSecret, issuer }) => !clientSecret || issuer,
    "clientSecret needs issuer, the URL of the only authorization server that may be sent it",
  );

const stdio = z.object({
  command: text.min(1),
  args: z.array(text).optional(),
  env: z.record(z.string().regex(/^[^=\0]+$/, "is not a variable's name"), text).optional(),
  cwd: text.min(1).optional(),
});

const http = z.object({
  url: address,
  headers: headersSchema.optional(),
  transport: z.enum(["http", "sse"]).optional(),
  // As a union with `false`, its errors would not name the field.
  oauth: z.preprocess((value) => (value === false ? null : value), oauth.nullable()).optional(),
});

export type OAuthOptions = z.output<typeof oauth>;
export type StdioOptions = z.output<typeof stdio>;
export type HttpOptions = Omit<z.output<typeof http>, "oauth"> & { oauth?: OAuthOptions | false | null };
/** Only `mcpThrough` gives one. */
export type Fetching = { fetch?: Fetch };
export type McpOptions = (StdioOptions | HttpOptions) & { connectTimeout?: number };

// One object and not a union, whose errors would not say what is wrong.
export const mcpOptions = z
  .strictObject({ ...stdio.shape, ...http.shape, connectTimeout: timeoutSchema })
  .partial()
  .superRefine((options, context) => {
    if (!options.command && !options.url) return context.addIssue("give either command or url");
    const [kind, other] = options.command ? ["command", http] : ["url", stdio];
    for (const [key, value] of Object.entries(options))
      if (value !== undefined && key in other.shape) context.addIssue(`${key} does not go with ${kind}`);
  })
  .transform((options) => options as McpOptions);
