/** By this a key's MCP space is found again, after a restart or from another replica. */
export const MCP_LABEL = { "agent-spaces": "mcp" };
