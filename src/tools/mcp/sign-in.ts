// The authorization code flow: refresh the stored token if that works, or else send a person to their browser.
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import {
  auth,
  discoverOAuthServerInfo,
  IssuerMismatchError,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import type { OAuthOptions } from "./options.ts";
import type { TokenStore } from "./token-store.ts";

const PATIENCE_MINUTES = 5;
const NOBODY_TO_ASK =
  "somebody must sign in, and there is no terminal. Connect once from a terminal, give oauth.onAuthorize, or give a key in headers.";

export type Attempt = Parameters<typeof auth>[1];

/** `until` is infinite while a person is being waited for, and then the time at which that ended. */
export type Waiting = { until: number; signal: AbortSignal };

const printAddress = (url: string): unknown => process.stderr.write(`To sign in to the MCP server, open ${url}\n`);

/** The query that the browser comes back with. Any page can make it call here, so `state` must match. */
function awaitBrowser(listener: Server, state: string, ask: () => unknown, waiting: Waiting): Promise<URLSearchParams> {
  let timer: NodeJS.Timeout;
  waiting.until = Infinity;
  return new Promise<URLSearchParams>((resolve, reject) => {
    listener.on("request", (request, response) => {
      const query = new URLSearchParams(request.url?.replace(/^[^?]*/, ""));
      const isOurs = query.get("state") === state;
      response.writeHead(isOurs ? 200 : 400, { "content-type": "text/plain", connection: "close" });
      response.end(isOurs ? "You can close this page." : "This is not the sign-in that was asked for.");
      if (isOurs) resolve(query);
    });
    const late = new Error(`nobody signed in within ${PATIENCE_MINUTES} minutes.`);
    timer = setTimeout(reject, PATIENCE_MINUTES * 60_000, late).unref();
    waiting.signal.addEventListener("abort", reject);
    Promise.resolve().then(ask).catch(reject);
  }).finally(() => {
    clearTimeout(timer);
    waiting.until = Date.now();
  });
}

/** In revision 2025-03-26 a server described its own issuer, often one with a path, which the SDK now refuses. */
async function discover({ serverUrl, resourceMetadataUrl, fetchFn }: Attempt): Promise<OAuthDiscoveryState> {
  return discoverOAuthServerInfo(serverUrl, { resourceMetadataUrl, fetchFn }).catch(async (error) => {
    if (!(error instanceof IssuerMismatchError)) throw error;
    const found = await discoverOAuthServerInfo(serverUrl, { fetchFn, skipIssuerMetadataValidation: true });
    const isOwn = found.authorizationServerMetadata?.issuer.startsWith(`${new URL(serverUrl).origin}/`);
    if (!isOwn || found.resourceMetadata) throw error;
    return found;
  });
}

/** MCP demands this and the SDK omits it. A server of revision 2025-03-26, with no resource metadata, need not say. */
function requirePkce(
  { resourceMetadata, authorizationServerMetadata: own }: OAuthDiscoveryState,
  trusted?: string,
): void {
  if (!resourceMetadata || !own || own.code_challenge_methods_supported || own.issuer === trusted) return;
  throw new Error(
    `the authorization server does not say that it checks PKCE. If it does, set oauth.issuer to "${own.issuer}".`,
  );
}

export async function signIn(
  attempt: Attempt,
  options: OAuthOptions,
  store: TokenStore,
  waiting: Waiting,
): Promise<StoredOAuthTokens | undefined> {
  const { clientId, clientSecret, issuer, clientMetadataUrl, callbackPort = 0 } = options;
  const onAuthorize = options.onAuthorize ?? (process.stderr.isTTY ? printAddress : undefined);
  const discovered = await discover(attempt);
  const listener = createServer().on("connection", (socket) => socket.unref());
  await once(listener.listen(callbackPort, "127.0.0.1").unref(), "listening");
  const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`;
  const state = crypto.randomUUID();
  // Read now, since another process may have used up the refresh token that we knew.
  let { tokens, client } = store.read();
  // A client that registered itself named another port, so it serves only to refresh.
  if (attempt.forceReauthorization || !tokens?.refresh_token) client = undefined;
  let verifier = "";
  let address = "";

  const provider: OAuthClientProvider = {
    sdkLogger: {},
    redirectUrl,
    clientMetadataUrl,
    clientMetadata: {
      client_name: "Agent Spaces",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    },
    state: () => state,
    clientInformation: (context) => {
      if (clientId) return { client_id: clientId, client_secret: clientSecret, issuer: issuer ?? context?.issuer };
      if (!client && !onAuthorize) throw new Error(NOBODY_TO_ASK); // Before a client is registered in vain.
      return client;
    },
    // Without this, the SDK refuses another issuer and does not register a client in place of the given one.
    ...(!clientId && {
      saveClientInformation: (registered) => {
        client = registered;
      },
    }),
    tokens: () => tokens,
    saveTokens: (issued) => {
      tokens = { scope: attempt.scope, ...issued };
      store.write({ tokens, client });
    },
    invalidateCredentials: () => {
      tokens = undefined;
      if (!address) client = undefined;
    },
    discoveryState: () => discovered,
    codeVerifier: () => verifier,
    saveCodeVerifier: (made) => {
      verifier = made;
    },
    redirectToAuthorization: ({ href }) => {
      address = href;
    },
  };

  try {
    if ((await auth(provider, attempt)) === "AUTHORIZED") return tokens;
    if (!onAuthorize) throw new Error(NOBODY_TO_ASK);
    if (!/^https?:/.test(address)) throw new Error("the address for signing in is not a web page.");
    requirePkce(discovered, issuer);
    const query = await awaitBrowser(listener, state, () => onAuthorize(address), waiting);
    const authorizationCode = query.get("code");
    if (!authorizationCode) throw new Error(`the sign-in was refused (${query.get("error")}).`);
    await auth(provider, { ...attempt, authorizationCode, iss: query.get("iss") ?? undefined });
    return tokens;
  } finally {
    listener.close();
  }
}
