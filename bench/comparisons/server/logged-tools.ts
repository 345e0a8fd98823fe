// Tools that note each call in a file, which outlasts the server.
import { appendFileSync } from "node:fs";
import { z } from "zod";
import { tool } from "../../../dist/index.js";

const inputSchema = z.object({ id: z.string() });

function execute({ id }: { id: string }): string {
  appendFileSync("calls", `${id}\n`);
  return id;
}

export default { note: tool({ inputSchema, execute }), pay: tool({ inputSchema, execute, needsApproval: true }) };
