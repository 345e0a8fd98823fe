// The key, and the REST API behind it. The key travels only in the Authorization header.
import { Reading } from "../client/follow.ts";
import { Api, Http, onceOnly, type Query } from "../client/http.ts";
import type { Decisions } from "../protocol/approvals.ts";

export type Paged<Item> = { items: Item[]; next: string | null };

const KEY = "agent-spaces-key";
const REFUSED = "agent-spaces-refused";
const RETRY_FOR = 3000;
const REFUSAL_TIME = 1000;

// A page that came over plain HTTP from another machine lacks it. The client needs only the digits.
crypto.randomUUID ??= () =>
  Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => (byte % 16).toString(16)).join("") as never;

const storedKey = (): string | null => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
/** Relative to the page, so that a proxy may put the server under a path. */
const httpFor = (apiKey: string): Http => new Http(new URL(".", location.href), { apiKey, retryFor: RETRY_FOR });

export const isSignedIn = (): boolean => storedKey() !== null;

/** The server ended the last session, and not the person. */
export const wasRefused = (): boolean => sessionStorage.getItem(REFUSED) !== null;

export async function signIn(key: string, remembers: boolean): Promise<void> {
  await new Api(httpFor(key)).json("GET", "/spaces", { query: { limit: 1 }, isSingle: true, isPlain: true });
  sessionStorage.removeItem(REFUSED);
  (remembers ? localStorage : sessionStorage).setItem(KEY, key);
}

/** The reload leaves nothing of this key's data in memory. */
export function signOut(isRefused = false): void {
  localStorage.removeItem(KEY);
  sessionStorage.clear();
  if (isRefused) sessionStorage.setItem(REFUSED, "");
  location.reload();
}

function signOutIfRefused(error: unknown): unknown {
  // With no key left, the person has signed out in another tab, or a refusal has been noted already.
  if (Object(error).code === "unauthorized") signOut(isSignedIn() || wasRefused());
  return error;
}

export const api = (base = ""): Api => new Api(httpFor(storedKey() ?? ""), base, signOutIfRefused);

/** Any part may come from a link that someone else wrote. */
export const pathOf = (...parts: string[]): string => parts.map((part) => `/${encodeURIComponent(part)}`).join("");

/** Values stay in their wire form, which is exact and is JSON. */
export const get = <Value>(path: string, query?: Query): Promise<Value> =>
  api().json("GET", path, { query, isSingle: true, isPlain: true });

export const post = <Value>(path: string, json?: unknown): Promise<Value> => api().once(path, json, { isPlain: true });

/** Stays only to hear of a refusal. The run may go on for long, and a browser has six connections. */
export async function decide(spaceId: string, runId: string, decisions: Decisions): Promise<void> {
  const [space, once] = [api(pathOf("spaces", spaceId)), onceOnly()];
  const [reading, leave] = [new Reading(() => {}), new AbortController()];
  const call = { json: { decisions }, headers: { accept: "text/event-stream", ...once }, signal: leave.signal };
  await space.send("POST", pathOf("runs", runId, "resume"), call, (response) => {
    setTimeout(() => leave.abort(), REFUSAL_TIME);
    return reading.take(response);
  });
  if (!leave.signal.aborted) await reading.toEnd(space, once["idempotency-key"]);
}
