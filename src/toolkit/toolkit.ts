import type { Decisions } from "../protocol/approvals.ts";
import type { Run } from "../protocol/run.ts";

export type ToolkitTool = { name: string; description: string; inputSchema: Record<string, unknown> };
export type CallOptions = { signal?: AbortSignal; onStdout?: (text: string) => void };
export type Answer = { text: string; isError: boolean; images: { mimeType: string; data: string }[]; run?: Run };

export type Toolkit = {
  instructions: string;
  tools: ToolkitTool[];
  call(name: string, input: unknown, options?: CallOptions): Promise<Answer>;
  resume(runId: string, decisions: Decisions, options?: CallOptions): Promise<Answer>;
};

export function createToolkit(_space: object, _instructions: string): Toolkit {
  throw new Error("The toolkit is not built yet.");
}
