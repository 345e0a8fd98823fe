import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { StoredOAuthClientInformation, StoredOAuthTokens } from "@modelcontextprotocol/client";
import { settingsHome } from "../../host.ts";
import type { OAuthOptions } from "./options.ts";

/** The SDK stamps each with its issuer, and shows neither to another. */
type Stored = { tokens?: StoredOAuthTokens; client?: StoredOAuthClientInformation };

/** One file for each server and client, which only its owner can read. */
export class TokenStore {
  readonly #path: string;

  constructor(server: URL, { store, clientId, issuer }: OAuthOptions) {
    const state = process.env.XDG_STATE_HOME || join(settingsHome(), ".local", "state");
    const name = createHash("sha256").update(JSON.stringify([server.href, issuer, clientId]));
    this.#path = resolve(store ?? join(state, "agent-spaces", "oauth"), `${name.digest("hex")}.json`);
  }

  read(): Stored {
    try {
      return { ...JSON.parse(readFileSync(this.#path, "utf8")) };
    } catch {
      return {}; // Missing or damaged: signing in writes it anew.
    }
  }

  write(stored: Stored): void {
    const draft = `${this.#path}.${randomUUID()}`;
    try {
      mkdirSync(dirname(draft), { recursive: true, mode: 0o700 });
      writeFileSync(draft, JSON.stringify(stored), { mode: 0o600 });
      renameSync(draft, this.#path);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new Error(
        `it cannot be kept in ${dirname(draft)} (${code}). Set oauth.store to a folder that you can write.`,
      );
    }
  }
}
