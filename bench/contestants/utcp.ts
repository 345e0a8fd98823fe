import { CodeModeUtcpClient } from "@utcp/code-mode";
import { addFunctionToUtcpDirectCall } from "@utcp/direct-call";
import { timed } from "../timed.ts";
import { toolNames, tools } from "../tools.ts";
import type { Start } from "../types.ts";

export const start: Start = async () => {
  // It logs two lines for each tool call and has no switch for that. Printing them would be most of its time.
  console.log = () => {};

  // It spreads the input's values as arguments.
  addFunctionToUtcpDirectCall("add", (a: number, b: number) => tools.add({ a, b }));
  addFunctionToUtcpDirectCall("slowEcho", (value: number) => tools.slowEcho({ value }));
  addFunctionToUtcpDirectCall("getTrips", (station: string) => tools.getTrips({ station }));
  addFunctionToUtcpDirectCall("manual", () => ({
    utcp_version: "1.0.0",
    manual_version: "1.0.0",
    tools: toolNames.map((name) => ({
      name,
      description: name,
      inputs: { type: "object" },
      outputs: {},
      tags: [],
      tool_call_template: { call_template_type: "direct-call", callable_name: name },
    })),
  }));
  const client = await CodeModeUtcpClient.create();
  const { errors } = await client.registerManual({
    name: "host",
    call_template_type: "direct-call",
    callable_name: "manual",
  });
  if (errors.length > 0) throw new Error(errors.join("\n"));

  const prelude = `const { ${toolNames.join(", ")} } = host;`;
  return {
    run: ({ body, answer }) =>
      timed(async () => {
        const { result, logs } = await client.callToolChain(`${prelude}\n${body}\nreturn ${answer};`);
        // A failure shows only in the logs, and the programs log nothing themselves.
        if (logs.length > 0) throw new Error(logs.join("\n"));
        return result;
      }),
    close: () => client.close(),
  };
};
