// The real server, with E2B's SDKs pointed at it by the environment alone.
import { ConnectionConfig, Sandbox } from "@e2b/code-interpreter";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startServer } from "./server/support.ts";

export const variablesFor = ({ url, key }) => ({
  E2B_API_URL: url,
  E2B_SANDBOX_URL: url,
  E2B_DOMAIN: "localhost",
  E2B_API_KEY: key,
});

/** One server for a file's tests. `options` may be a function. */
export function useServer(options?) {
  const shared = { server: undefined };
  beforeAll(async () => {
    shared.server = await startServer(typeof options === "function" ? await options() : options);
    const { url } = shared.server;
    Object.assign(process.env, variablesFor(shared.server));
    // A missing address would mean E2B's cloud.
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect(new ConnectionConfig()).toMatchObject({ apiUrl: url, sandboxUrl: url, domain: "localhost", debug: false });
  });
  afterAll(() => shared.server?.close());
  return shared;
}

export async function sandboxForTest(...given) {
  const sandbox = await Sandbox.create(...given);
  onTestFinished(() => sandbox.kill().then(() => {}));
  return sandbox;
}

export const headersFor = (sandbox) => ({
  "e2b-sandbox-id": sandbox.sandboxId,
  "x-access-token": sandbox.envdAccessToken,
});

export const output = async (sandbox, command, options?) =>
  (await sandbox.commands.run(command, options)).stdout.trim();
