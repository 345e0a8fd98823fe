// The MCP servers and OpenAPI documents that a request names. The host reaches them, but only where a space might go.
import { z } from "zod";
import { Dialer } from "../../gate/network/dialer.ts";
import { Refusal, Rules } from "../../gate/network/rules.ts";
import { parse } from "../../protocol/parse.ts";
import { mcpThrough } from "../../tools/mcp/mcp.ts";
import { type OpenApiOptions, openapiThrough } from "../../tools/openapi/openapi.ts";
import type { ToolSource } from "../../tools/source.ts";
import type { SpaceRequest } from "../space-request.ts";
import type { OnExcess } from "./excess.ts";
import { GuardedFetch } from "./guarded-fetch.ts";

export type Sources = [option: string, tools: Record<string, ToolSource>][];

const HOST_ONLY = ["command", "args", "env", "envFile", "cwd", "oauth", "allowExternalRefs"];

const transport = z.enum(["http", "sse"]).optional();
const mcpEntry = z.strictObject({
  url: z.string(),
  headers: z.record(z.string(), z.string()).optional(),
  type: transport,
  transport,
});

const isWebAddress = (text: unknown): text is string =>
  typeof text === "string" && /^https?:\/\//i.test(text) && URL.canParse(text);

export async function sourcesOf(request: SpaceRequest, allow: readonly string[], onExcess: OnExcess): Promise<Sources> {
  const guard = new GuardedFetch(new Dialer(new Rules(allow)));

  /** The addresses are checked here for a clear refusal, and again whenever one is dialled. */
  async function isPermitted(option: string, entry: Record<string, unknown>): Promise<boolean> {
    let problem = HOST_ONLY.filter((key) => entry[key]).map((key) => [
      key,
      "reaches into the host, so only the server's configuration names it",
    ])[0];
    if (typeof entry.spec === "string" && !isWebAddress(entry.spec))
      problem ??= ["spec", "must be an http(s) URL or the document itself"];
    for (const key of ["url", "spec", "baseUrl"]) {
      if (problem || !isWebAddress(entry[key])) continue;
      const fault = await guard.route(new URL(entry[key])).catch((error) => error);
      if (fault instanceof Refusal)
        problem = [key, `is outside this server's network policy: ${fault.message.replace(/\.$/, "")}`];
    }
    if (problem) onExcess(`${option}.${problem[0]}`, problem[1] as string);
    return !problem;
  }

  async function section(
    option: "mcpServers" | "openapi",
    make: (entry: unknown, place: string) => ToolSource,
  ): Promise<Sources[number]> {
    const made: [string, ToolSource][] = [];
    for (const [name, entry] of Object.entries(request[option] ?? {}))
      if (await isPermitted(`${option}.${name}`, entry)) made.push([name, make(entry, `${option}.${name}`)]);
    return [option, Object.fromEntries(made)];
  }

  return [
    await section("mcpServers", (entry, place) => {
      const { url, headers, type, transport = type } = parse(mcpEntry, entry, place);
      return mcpThrough(guard.fetch, { url, headers, transport, oauth: false });
    }),
    await section("openapi", (entry) => openapiThrough(guard.fetch, entry as OpenApiOptions)),
  ];
}
