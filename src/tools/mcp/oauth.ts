// Answers a server's 401 or 403 with a token. The SDK does the protocol; here, concurrent requests share one attempt,
// since a refresh token may be good only once and a person should be asked only once.
import {
  auth,
  ClientCredentialsProvider,
  computeScopeUnion,
  extractWWWAuthenticateParams,
  type FetchLike,
  isStrictScopeSuperset,
  type OAuthClientProvider,
  type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../protocol/errors.ts";
import { hostFetch } from "../http/host-fetch.ts";
import { withRetries } from "../http/retry.ts";
import { unavailable } from "../source.ts";
import type { OAuthOptions } from "./options.ts";
import type { Secrets } from "./secrets.ts";
import { type Attempt, signIn, type Waiting } from "./sign-in.ts";
import { TokenStore } from "./token-store.ts";

type Challenge = ReturnType<typeof extractWWWAuthenticateParams>;

/** Once for a token, and once for more scope. */
const MAX_ATTEMPTS = 2;

export class OAuth {
  readonly #url: URL;
  readonly #options: OAuthOptions;
  readonly #secrets: Secrets;
  /** None for client credentials, which can always get another token. */
  readonly #store: TokenStore | undefined;
  readonly #closing = new AbortController();
  readonly #waiting: Waiting = { until: 0, signal: this.#closing.signal };
  #tokens: StoredOAuthTokens | undefined;
  #scope: string | undefined;
  #renewing: Promise<void> | undefined;

  constructor(url: URL, options: OAuthOptions, secrets: Secrets) {
    this.#url = url;
    this.#options = options;
    this.#secrets = secrets;
    this.#scope = options.scope;
    if (options.grant !== "client_credentials") this.#store = new TokenStore(url, options);
    this.#adopt(this.#store?.read().tokens);
  }

  get waitedAt(): number {
    return Math.min(this.#waiting.until, Date.now());
  }

  close(): void {
    this.#closing.abort();
  }

  /** A request that was refused for its token has not run, so sending it again repeats nothing. */
  wrap(send: FetchLike): FetchLike {
    return async (url, init) => {
      for (let attempts = 0; ; attempts++) {
        const token = this.#tokens?.access_token;
        const headers = new Headers(init?.headers);
        if (token) headers.set("authorization", `Bearer ${token}`);
        const response = await send(url, { ...init, headers });
        if (response.status !== 401 && response.status !== 403) return response;
        const challenge = extractWWWAuthenticateParams(response);
        const canHelp = response.status === 401 ? attempts === 0 : challenge.error === "insufficient_scope";
        if (!canHelp || attempts === MAX_ATTEMPTS || this.#closing.signal.aborted) return response;
        await response.text();
        if (token !== this.#tokens?.access_token) continue;
        this.#renewing ??= this.#renew(challenge, response.status).finally(() => {
          this.#renewing = undefined;
        });
        await this.#renewing;
      }
    };
  }

  #adopt(tokens: StoredOAuthTokens | undefined): void {
    this.#tokens = tokens;
    this.#secrets.add(tokens?.access_token ?? "", tokens?.refresh_token ?? "");
  }

  async #renew({ scope, resourceMetadataUrl }: Challenge, status: number): Promise<void> {
    const granted = this.#tokens?.scope;
    this.#scope = computeScopeUnion(this.#scope, granted, scope);
    const attempt: Attempt = {
      serverUrl: this.#url,
      resourceMetadataUrl,
      scope: this.#scope,
      // Refreshing a token cannot widen it.
      forceReauthorization: status === 403 && isStrictScopeSuperset(this.#scope, granted),
      fetchFn: (url, init) =>
        withRetries(hostFetch)(url, {
          ...init,
          signal: AbortSignal.any([this.#closing.signal, AbortSignal.timeout(30_000)]),
        }),
    };
    try {
      const store = this.#store;
      this.#adopt(await (store ? signIn(attempt, this.#options, store, this.#waiting) : this.#useCredentials(attempt)));
    } catch (error) {
      throw unavailable(`The MCP server answered HTTP ${status}, and OAuth gave no token: ${messageOf(error)}`);
    }
  }

  async #useCredentials(attempt: Attempt): Promise<StoredOAuthTokens | undefined> {
    const { clientId = "", clientSecret = "", issuer: expectedIssuer } = this.#options;
    const provider: OAuthClientProvider = new ClientCredentialsProvider({
      clientId,
      clientSecret,
      expectedIssuer,
      logger: {},
    });
    await auth(provider, attempt);
    return provider.tokens();
  }
}
