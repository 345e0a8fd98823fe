// Runs in workerd. It holds the tools and the clock, as a deployed Worker would, so miniflare's HTTP hop is not timed.
import { DynamicWorkerExecutor, type DynamicWorkerExecutorOptions } from "@cloudflare/codemode";
import { callTool, toolNames } from "../tools.ts";

const fns = Object.fromEntries(toolNames.map((name) => [name, async (input: unknown) => callTool(name, input)]));

export default {
  async fetch(request: Request, env: { LOADER: DynamicWorkerExecutorOptions["loader"] }): Promise<Response> {
    const code = await request.text();
    const executor = new DynamicWorkerExecutor({ loader: env.LOADER });
    const started = performance.now();
    const { result, error } = await executor.execute(code, [{ name: "codemode", fns }]);
    const milliseconds = performance.now() - started;
    return error ? new Response(error, { status: 500 }) : Response.json({ answer: result, milliseconds });
  },
};
