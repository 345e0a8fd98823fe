// What `Sandbox.create` asks for, as a request for a space. What would not be enforced is refused.
import { z } from "zod";
import { metadataSchema, type SpaceRequest } from "../space-request.ts";
import { unsupported } from "./errors.ts";
import { type Lifecycle, lifespanOf } from "./timeouts.ts";

const TEMPLATES = ["base", "code-interpreter-v1"];
const DEFAULT_SECONDS = 300;
const EVERYWHERE = "0.0.0.0/0";

/** Seconds become milliseconds. */
export const timeoutSchema = z
  .int()
  .min(0)
  .max(2 ** 31)
  .default(DEFAULT_SECONDS)
  .transform((seconds) => Math.max(seconds * 1000, 1));

const given = z.unknown().optional();

// Strict, since a later SDK's new field may be a restriction.
export const createSchema = z.strictObject({
  templateID: z.string(),
  timeout: timeoutSchema,
  metadata: metadataSchema.optional(),
  envVars: z.record(z.string(), z.string()).optional(),
  secure: z.boolean().optional(),
  allow_internet_access: z.boolean().optional(),
  network: z
    .strictObject({
      allowOut: z.array(z.string()).optional(),
      denyOut: z.array(z.string()).optional(),
      allowPublicTraffic: z.boolean().optional(),
      rules: given,
      egressProxy: given,
      dnsServers: given,
      maskRequestHost: given,
      httpsPorts: given,
    })
    .default({}),
  autoPause: z.boolean().optional(),
  autoPauseMemory: z.boolean().optional(),
  autoResume: z.object({ enabled: z.boolean() }).optional(),
  volumeMounts: z.array(z.unknown()).optional(),
  mcp: given,
  iam: given,
});

type Create = z.output<typeof createSchema>;

export function refuseMemory(isWanted: boolean | undefined): void {
  if (isWanted)
    throw unsupported("keeping memory", 'Leave out keepMemory and mode: "full". Files stay, and processes end.');
}

export const lifecycleOf = ({ autoPause, autoResume, timeout }: Create): Lifecycle => ({
  pauses: autoPause,
  resumesFor: autoResume?.enabled ? Math.max(timeout, DEFAULT_SECONDS * 1000) : undefined,
});

function refuseUnsupported({ network, autoPauseMemory, volumeMounts, mcp, iam }: Create): void {
  refuseMemory(autoPauseMemory);
  if (volumeMounts?.length) throw unsupported("volumes", "Use mounts in the server's configuration.");
  if (mcp) throw unsupported("the MCP gateway", "Use mcpServers in the server's configuration.");
  if (iam || network.rules) throw unsupported("iam and network.rules", "Use secrets in the server's configuration.");
  if (network.egressProxy) throw unsupported("network.egressProxy", "Set HTTPS_PROXY for the server.");
  if (network.dnsServers) throw unsupported("network.dnsServers", "The server looks names up for its sandboxes.");
  if (network.maskRequestHost || network.httpsPorts)
    throw unsupported("network.maskRequestHost and httpsPorts", "Leave them out: a sandbox has no public address.");
}

/** Nothing for what the server's policy allows, which is the most that "open internet" can mean. */
function allowedHosts({ allow_internet_access: isOpen, network }: Create): string[] | undefined {
  const { allowOut, denyOut = [] } = network;
  const isClosed = isOpen === false || denyOut.includes(EVERYWHERE);
  if (denyOut.length > 0 && !isClosed)
    throw unsupported("network.denyOut for some addresses", `Deny "${EVERYWHERE}", and name hosts in allowOut.`);
  if (allowOut?.includes(EVERYWHERE)) return undefined;
  if (allowOut?.some((host) => host.includes("/")))
    throw unsupported("address ranges in network.allowOut", "Name hosts or single addresses.");
  return allowOut ?? (isClosed ? [] : undefined);
}

export function spaceRequestFor(create: Create): SpaceRequest {
  const { templateID, timeout, metadata, envVars } = create;
  refuseUnsupported(create);
  const from = templateID.startsWith("snapshot_") ? templateID : undefined;
  if (!from && !TEMPLATES.includes(templateID))
    throw unsupported(
      `templates such as ${JSON.stringify(templateID.slice(0, 100))}`,
      "Leave it out, or give a snapshot's id.",
    );
  const allow = allowedHosts(create);
  const expiresAfter = lifespanOf(timeout, lifecycleOf(create));
  return { from, metadata, env: envVars, expiresAfter, ...(allow && { policy: { network: { allow } } }) };
}
