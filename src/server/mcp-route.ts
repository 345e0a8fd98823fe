export { McpRoute } from "./mcp/http.ts";
