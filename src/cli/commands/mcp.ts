import type { Command } from "commander";
import { spaceCommand } from "./flags.ts";

export function defineMcp(program: Command): void {
  spaceCommand(program, "mcp")
    .description("offer a space, with all of the configured tools in it, as an MCP server on stdio")
    .action(async (options) => (await import("../mcp.ts")).mcp(options));
}
