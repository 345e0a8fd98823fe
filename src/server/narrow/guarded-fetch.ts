// A `fetch` for addresses that the host does not trust: it connects only where a dialer lets it, and follows no redirect.
import http, { type ClientRequestArgs } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Dialer, Route } from "../../gate/network/dialer.ts";
import { Refusal } from "../../gate/network/rules.ts";
import { parseTarget } from "../../protocol/host-rule.ts";
import { type Fetch, hostFetch } from "../../tools/http/host-fetch.ts";
import { POOL } from "../../tools/http/route.ts";

export class GuardedFetch {
  readonly #dialer: Dialer;
  readonly #agents = new Map<string, http.Agent>();

  constructor(dialer: Dialer) {
    this.#dialer = dialer;
  }

  readonly fetch: Fetch = async (address, init) => {
    const url = new URL(address);
    await this.route(url);
    return hostFetch(url, init, this.#agentFor(url));
  };

  /** Rejects with a `Refusal` if there is none. */
  async route({ protocol, host }: URL): Promise<Route> {
    const isSecure = protocol === "https:";
    const target = parseTarget(host, isSecure ? 443 : 80);
    if (!target || !(isSecure || protocol === "http:")) throw new Refusal(`${protocol}//${host} is not a web address.`);
    return this.#dialer.route(target, isSecure ? "https" : "http");
  }

  #agentFor(url: URL): http.Agent {
    const isSecure = url.protocol === "https:";
    const dial = async (): Promise<Socket> => {
      const route = await this.route(url);
      const { signal } = new AbortController(); // The request ends its socket itself.
      return isSecure ? this.#dialer.secure(route, route.target.host, signal) : this.#dialer.tunnel(route, signal);
    };
    const createConnection = (_: ClientRequestArgs, done: (error: Error | null, socket?: Socket) => void): void =>
      void dial().then((socket) => done(null, socket), done);
    const agent =
      this.#agents.get(url.origin) ?? Object.assign(new (isSecure ? https : http).Agent(POOL), { createConnection });
    this.#agents.set(url.origin, agent);
    return agent;
  }
}
