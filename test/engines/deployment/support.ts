import { expect } from "vitest";
import { exec } from "../../support.ts";

export const KEY = "deployed-key-0123456789abcdef";

/** What a command prints. It must succeed. */
export async function output(program, ...args) {
  const { code, stdout, stderr } = await exec(program, args, { timeout: 900_000 });
  if (code !== 0) throw new Error(`${program} ${args[0]} failed: ${stdout.slice(-4000)}${stderr.slice(-4000)}`);
  return stdout;
}

/** A client for a server that only `curl`, which runs somewhere else, can reach. */
export function runOver(curl, url) {
  const ask = (path, ...args) =>
    curl("-sS", "--fail-with-body", "-H", `Authorization: Bearer ${KEY}`, url + path, ...args);
  const post = async (path, body) => JSON.parse(await ask(path, "--json", JSON.stringify(body)));
  const healthy = () => expect.poll(() => ask("/health")).toBeTruthy();
  async function inNewSpace() {
    await healthy();
    const { id } = await post("/v1/spaces", {});
    return async (code, language) => {
      const { result, error } = await post(`/v1/spaces/${id}/runs`, { code, language });
      return error ?? result;
    };
  }
  return { healthy, inNewSpace };
}
