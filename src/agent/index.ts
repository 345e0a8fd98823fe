import { Agent } from "./agent.ts";
import type { AgentOptions } from "./options.ts";

export type { Analysis } from "./agent.ts";
export type { ToolChoice, TurnOptions } from "./options.ts";
export type { AgentStream } from "./stream.ts";
export type { AgentItem, AgentResponse, Usage } from "./turn.ts";
export type { Agent, AgentOptions };

/** A model that works in a space, and one conversation with it. */
export function createAgent(options: AgentOptions): Agent {
  return new Agent(options);
}
