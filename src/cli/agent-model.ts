// The model that the flags and the environment name.
import type { LanguageModel } from "ai";
import { requirePeer } from "../agent/peer.ts";
import { SpaceError } from "../index.ts";

type Provider = "openai" | "anthropic" | "compatible";
export type ModelFlags = { model?: string; provider?: Provider; baseUrl?: string };

const KEYS = { openai: "OPENAI_API_KEY", anthropic: "ANTHROPIC_API_KEY", compatible: "AGENT_SPACES_MODEL_KEY" };
const DEFAULT_MODELS = { openai: "gpt-5", anthropic: "claude-sonnet-4-5", compatible: undefined };

const refusal = (problem: string): SpaceError => new SpaceError("invalid_options", problem);

function providerOf({ model, baseUrl }: ModelFlags): Provider {
  if (baseUrl) return "compatible";
  if (model) return /^claude/i.test(model) ? "anthropic" : "openai";
  if (process.env[KEYS.openai]) return "openai";
  if (process.env[KEYS.anthropic]) return "anthropic";
  throw refusal(`Set ${KEYS.openai} or ${KEYS.anthropic}, or give --base-url and --model for a server of your own.`);
}

export async function modelOf(flags: ModelFlags): Promise<LanguageModel> {
  const { baseUrl: baseURL } = flags;
  const [, prefix, rest] = (!baseURL && /^(openai|anthropic)[/:](.+)/.exec(flags.model ?? "")) || [];
  const provider = flags.provider ?? (prefix as Provider | undefined) ?? providerOf(flags);
  const id = rest ?? flags.model ?? DEFAULT_MODELS[provider];
  const apiKey = process.env[KEYS[provider]]?.trim();
  if (baseURL ? !/^https?:\/\//i.test(baseURL) || !URL.canParse(baseURL) : provider === "compatible")
    throw refusal("Give --base-url an address such as http://localhost:11434/v1.");
  if (!id) throw refusal("Give --model: the name by which that server knows its model.");
  if (!apiKey && provider !== "compatible") throw refusal(`${KEYS[provider]} is not set. Set it to your API key.`);
  if (provider === "anthropic")
    return (await requirePeer("@ai-sdk/anthropic", import("@ai-sdk/anthropic"))).createAnthropic({ apiKey, baseURL })(
      id,
    );
  const { createOpenAI } = await requirePeer("@ai-sdk/openai", import("@ai-sdk/openai"));
  // A local server needs no key, and another company's must not be handed OpenAI's.
  const openai = createOpenAI({ apiKey: apiKey || "none", baseURL });
  return provider === "openai" ? openai.responses(id) : openai.chat(id);
}

/** What to do about a provider's refusal of the key. */
export function keyAdvice(flags: ModelFlags, error: unknown): string {
  if (Object(error).statusCode !== 401) return "";
  const isCompatible = (flags.provider ?? providerOf(flags)) === "compatible";
  return isCompatible ? ` Set ${KEYS.compatible} to that server's key.` : "";
}
