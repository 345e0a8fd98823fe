import { SpaceError } from "../protocol/errors.ts";
import type { Ai } from "./ai-types.ts";

/** Waits for the import of an optional peer dependency, and says how to install it if it is missing. */
export function requirePeer<Module>(name: string, loading: Promise<Module>, packages = `ai ${name}`): Promise<Module> {
  return loading.catch((error) => {
    if (error?.code !== "ERR_MODULE_NOT_FOUND" || !error.message.includes(`'${name}'`)) throw error;
    throw new SpaceError(
      "runtime_unavailable",
      `The agent needs the package "${name}".`,
      `Run: npm install ${packages}`,
    );
  });
}

export const loadAi = (): Promise<Ai> => requirePeer("ai", import("ai"), "ai");
