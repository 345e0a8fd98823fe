// Joins a guest's requests to the gate's proxy, which is loaded only once a space has a use for it.
import type { Duplex } from "node:stream";
import type { NetworkProxy } from "../../gate/network/proxy.ts";
import { Rules } from "../../gate/network/rules.ts";
import type { Secrets } from "../../gate/shield/secrets.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { RequestEvent } from "../../protocol/history.ts";
import type { Target } from "../../protocol/host-rule.ts";
import { ACCEPTED, CA_BUNDLE, MAX_RELAYED, PROXY } from "../../protocol/layout.ts";
import type { Guest } from "./guest.ts";

export type NetworkParts = {
  guest: Guest;
  allow: readonly string[];
  secrets: Secrets | undefined;
  record(event: RequestEvent): void;
  /** Writes a line to the stderr of the runs in progress. */
  notify(text: string): void;
};

type Env = Record<string, string>;

const all = (names: string[], value: string): Env => Object.fromEntries(names.map((name) => [name, value]));

const PROXY_ENV: Env = {
  ...all(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], `http://${PROXY.host}:${PROXY.port}`),
  ...all(["NO_PROXY", "no_proxy"], "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"),
  NODE_USE_ENV_PROXY: "1",
};

const TRUST_ENV = all(
  ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"],
  CA_BUNDLE,
);

/** The relay's own limit, and room for connections that it has closed and the host has not yet. */
const MAX_STREAMS = MAX_RELAYED + 64;

export class Network {
  /** What the space's programs need in their environment. */
  readonly env: Env;
  readonly #parts: NetworkParts;
  readonly #rules: Rules;
  readonly #streams = new Set<Duplex>();
  #proxy: Promise<NetworkProxy> | undefined;

  constructor(parts: NetworkParts) {
    this.#parts = parts;
    this.#rules = new Rules(parts.allow);
    this.env = parts.allow.length > 0 ? { ...PROXY_ENV, ...TRUST_ENV } : PROXY_ENV;
    parts.guest.onRelayed = (stream, to) => this.#accept(stream, to);
  }

  /** Resolves once the space's programs can use it. */
  async open(): Promise<void> {
    if (this.#parts.allow.length > 0) await this.#prepareGuest();
  }

  /**
   * Allows `hosts` too while `action` runs, then ends every connection. Its programs need the `env` that it is given.
   * The hosts must come from the host's own settings, since their names may lead to private addresses.
   */
  async withHosts<Result>(hosts: readonly string[], action: (env: Env) => Promise<Result>): Promise<Result> {
    const revoke = this.#rules.grant(hosts);
    try {
      await this.#prepareGuest();
      return await action(TRUST_ENV);
    } finally {
      revoke();
      this.close();
      if (!this.#parts.guest.failure) await this.#parts.guest.listen({ ports: this.#rules.loopbackPorts });
    }
  }

  /** Each takes with it whatever the proxy opened for it. */
  close(): void {
    for (const stream of this.#streams) stream.destroy();
  }

  #load(): Promise<NetworkProxy> {
    this.#proxy ??= import("../../gate/network/proxy.ts").then(
      ({ NetworkProxy }) => new NetworkProxy({ ...this.#parts, rules: this.#rules }),
    );
    return this.#proxy;
  }

  async #prepareGuest(): Promise<void> {
    const certificates = (await this.#load()).certificates();
    const problem = await this.#parts.guest.listen({ ports: this.#rules.loopbackPorts, certificates });
    if (problem === undefined) return;
    throw new SpaceError(
      "policy_unenforceable",
      `policy.network cannot be honoured: the space cannot ${problem}. A loopback port must be 1024 or above, and not ${PROXY.port}.`,
    );
  }

  #accept(stream: Duplex, to: Target): void {
    if (this.#streams.size >= MAX_STREAMS) return void stream.destroy();
    this.#streams.add(stream);
    stream.once("close", () => this.#streams.delete(stream));
    const isForProxy = to.host === PROXY.host && to.port === PROXY.port;
    this.#load()
      .then((proxy) => {
        if (stream.destroyed) return;
        stream.write(ACCEPTED);
        proxy.serve(stream, isForProxy ? undefined : `${to.host}:${to.port}`);
      })
      .catch(() => stream.destroy());
  }
}
