// What the conformance suite does not look at: storage, refreshing, concurrency and secrets.
import { createHash } from "node:crypto";
import { readdirSync, statSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { plainServer, serve, source } from "./mcp/support.ts";
import { folder, sleep } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

/** A server and its issuer. Only the latest pair of tokens is good. */
async function guarded(pkce = { code_challenge_methods_supported: ["S256"] }) {
  const state = { grants: [], seen: [], serial: 0, access: "", refresh: "", challenge: "", calls: 0 };
  const issuer = await serve(({ url, body, headers }) => {
    state.seen.push(url.pathname + JSON.stringify(headers));
    const { origin, pathname, searchParams } = url;
    if (pathname === "/register") return [201, { ...JSON.parse(body), client_id: "made" }];
    if (pathname === "/authorize") {
      state.challenge = searchParams.get("code_challenge");
      return [302, "", { location: `${searchParams.get("redirect_uri")}?code=c&state=${searchParams.get("state")}` }];
    }
    if (pathname !== "/token") {
      const endpoints = {
        authorization_endpoint: "authorize",
        token_endpoint: "token",
        registration_endpoint: "register",
      };
      const urls = Object.entries(endpoints).map(([key, path]) => [key, `${origin}/${path}`]);
      return [200, { issuer: origin, response_types_supported: ["code"], ...pkce, ...Object.fromEntries(urls) }];
    }
    const form = Object.fromEntries(new URLSearchParams(body));
    state.grants.push(form.grant_type);
    const isGood = {
      authorization_code: () => createHash("sha256").update(form.code_verifier).digest("base64url") === state.challenge,
      refresh_token: () => form.refresh_token === state.refresh,
      client_credentials: () => headers.authorization === `Basic ${btoa("robot:s3cret")}`,
    }[form.grant_type]();
    if (!isGood) return [400, { error: "invalid_grant" }];
    Object.assign(state, { access: `access-${++state.serial}`, refresh: `refresh-${state.serial}` });
    return [200, { token_type: "Bearer", access_token: state.access, refresh_token: state.refresh }];
  });
  const url = await serve((request) => {
    if (request.url.pathname !== "/") return [200, { resource: request.url.origin, authorization_servers: [issuer] }];
    if (request.headers.authorization !== `Bearer ${state.access}`) return [401, "Who are you?"];
    if (request.body.includes("tools/call")) state.calls++;
    return plainServer(request);
  });
  return { url, issuer, state };
}

const browser = async (address) => (await fetch(address)).text();

test("one sign-in is stored for its owner alone, reused, and refreshed once for many calls", async () => {
  const home = folder();
  vi.stubEnv("XDG_STATE_HOME", home);
  const { url, state } = await guarded();
  const onAuthorize = vi.fn(browser);
  const first = source({ url, headers: { "x-key": "for-the-server" }, oauth: { onAuthorize } });
  await first.call("echo");
  const store = `${home}/agent-spaces/oauth`;
  expect(readdirSync(store).map((name) => statSync(`${store}/${name}`).mode & 0o777)).toEqual([0o600]);
  await source({ url }).call("echo");

  state.access = "expired";
  await Promise.all(Array.from({ length: 8 }, () => first.call("echo")));
  expect([state.grants, state.calls]).toEqual([["authorization_code", "refresh_token"], 10]);
  expect(onAuthorize).toHaveBeenCalledOnce();

  Object.assign(state, { access: "revoked", refresh: "revoked" });
  await first.call("echo");
  expect(onAuthorize).toHaveBeenCalledTimes(2);
  expect(state.seen.join()).not.toContain("for-the-server");
});

test("a person may be slower than connectTimeout, and a callback with another state is turned away", async () => {
  const { url } = await guarded();
  const onAuthorize = async (address) => {
    const stray = await fetch(`${new URL(address).searchParams.get("redirect_uri")}?code=x&state=other`);
    expect(stray.status).toBe(400);
    await sleep(1100);
    await browser(address);
  };
  const store = folder();
  await source({ url, connectTimeout: 1000, oauth: { onAuthorize, store } }).call("echo");
  expect(readdirSync(store)).toHaveLength(1);
});

test("a call that is cancelled during a sign-in is never sent", async () => {
  const { url, state } = await guarded();
  const controller = new AbortController();
  const onAuthorize = vi.fn(browser);
  const server = source({ url, oauth: { onAuthorize, store: folder() } });
  await server.load();
  Object.assign(state, { access: "revoked", refresh: "revoked" });
  onAuthorize.mockImplementation((address) => {
    controller.abort(new Error("enough"));
    return browser(address);
  });
  await expect(server.call("echo", {}, controller.signal)).rejects.toThrow("enough");
  await server.call("echo");
  expect(state.calls).toBe(1);
});

test("with nobody to ask, or after a refusal, it fails with the cause", async () => {
  const { url, state } = await guarded();
  const load = (oauth) => source({ url, oauth: oauth && { store: folder(), ...oauth } }).load();
  await expect(load(false)).rejects.toThrow("HTTP 401");
  expect(state.seen).toEqual([]);
  await expect(load({})).rejects.toThrow(/HTTP 401.*no terminal.*onAuthorize/);
  expect(state.seen.join()).not.toContain("/register");
  const refuse = vi.fn((address) => {
    const query = new URL(address).searchParams;
    return browser(`${query.get("redirect_uri")}?error=access_denied&state=${query.get("state")}`);
  });
  await expect(load({ onAuthorize: refuse })).rejects.toThrow("refused (access_denied)");
  expect(refuse).toHaveBeenCalledOnce();
});

test("an issuer that does not list PKCE is refused, unless it is named", async () => {
  const { url, issuer } = await guarded({});
  const oauth = { onAuthorize: vi.fn(browser), store: folder() };
  await expect(source({ url, oauth }).load()).rejects.toThrow(`PKCE. If it does, set oauth.issuer to "${issuer}"`);
  expect(oauth.onAuthorize).not.toHaveBeenCalled();
  expect((await source({ url, oauth: { ...oauth, issuer } }).load()).tools.has("echo")).toBe(true);
});

test("client credentials are renewed, and a secret goes to its own issuer alone", async () => {
  const { url, issuer, state } = await guarded();
  const oauth = { grant: "client_credentials", clientId: "robot", clientSecret: "s3cret", issuer };
  const server = source({ url, oauth });
  await server.call("echo");
  state.access = "expired";
  await server.call("echo");
  expect(state.grants).toEqual(["client_credentials", "client_credentials"]);

  const other = await guarded();
  for (const grant of ["client_credentials", "authorization_code"]) {
    const loading = source({
      url: other.url,
      oauth: { ...oauth, grant, store: folder(), onAuthorize: browser },
    }).load();
    await expect(loading).rejects.toThrow("different authorization server");
  }
  expect(other.state.grants).toEqual([]);
});

test("a store that cannot be written says what to set", async () => {
  const { url } = await guarded();
  const server = source({ url, oauth: { onAuthorize: browser, store: "/dev/null/tokens" } });
  await expect(server.load()).rejects.toThrow("cannot be kept in /dev/null/tokens (ENOTDIR). Set oauth.store");
});
