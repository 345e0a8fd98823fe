// Makes a space's outgoing connections. A name is resolved here, and only an address that was checked is dialled.
import dns from "node:dns/promises";
import { once } from "node:events";
import { isIPv6, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { type ConnectionOptions, checkServerIdentity, connect as connectTls } from "node:tls";
import { type Env, openTunnel, type ParentProxy, parentProxyFor } from "../../host-proxy.ts";
import { isAddress, isLoopback, parseTarget, type Target, unbracketed } from "../../protocol/host-rule.ts";
import { isPublic } from "./addresses.ts";
import { isThisMachine, ownPorts } from "./own-ports.ts";
import { type Permit, Refusal, type Rules, ruleFor } from "./rules.ts";
import { connectToServer } from "./server-socket.ts";
import { hostTrust } from "./trust.ts";

/** All that the dialer knows of the world. */
export type World = {
  env: Env;
  resolve(name: string): Promise<string[]>;
  ownAddresses(): string[];
  connect(address: string, port: number, tls?: ConnectionOptions): Socket;
};

/** The way to a target: by one of its addresses, or by the host's own proxy. */
export type Route = { target: Target; addresses: string[]; parent: ParentProxy | undefined };

const REAL_WORLD: World = {
  env: process.env,
  resolve: async (name) => (await dns.lookup(name, { all: true })).map(({ address }) => address),
  ownAddresses: () => Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address)),
  connect: connectToServer,
};

const CONNECT_TIME = 10_000;
const SILENCE_TIME = 600_000;
const REMEMBER_TIME = 10_000;
const MAX_WAITING_LOOKUPS = 256;
const MAX_ATTEMPTS = 3;

/** Makes a socket end with `signal` or after a silence, and never keep the host process alive. */
function tend(socket: Socket, signal: AbortSignal): Socket {
  const end = (): void => void socket.destroy(new Error("the program closed the connection"));
  if (signal.aborted) end();
  signal.addEventListener("abort", end);
  socket.once("close", () => signal.removeEventListener("abort", end));
  socket.on("error", () => {}); // Whoever is using it listens too.
  return socket.on("timeout", () => socket.destroy(new Error("it did not answer in time"))).unref();
}

/** Waits for a step of opening a socket, which is ended if the step fails or takes too long. */
async function opening(socket: Socket, step: Promise<unknown>): Promise<Socket> {
  const timer = setTimeout(() => socket.emit("timeout"), CONNECT_TIME).unref();
  try {
    await step;
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

export class Dialer {
  readonly #rules: Rules;
  readonly #world: World;
  readonly #answers = new Map<string, Promise<string[]>>();
  #lastLookup: Promise<unknown> = Promise.resolve();
  #waitingLookups = 0;

  constructor(rules: Rules, world = REAL_WORLD) {
    this.#rules = rules;
    this.#world = world;
  }

  /** Rejects with a `Refusal` if the policy allows no way. A name that it does not allow is never looked up. */
  async route(wanted: Target, scheme: "http" | "https"): Promise<Route> {
    const route = await this.#routeTo(this.#rules.require(wanted), scheme);
    const isOwn = (address: string): boolean => isThisMachine(address) || this.#world.ownAddresses().includes(address);
    if (ownPorts.has(wanted.port) && route.addresses.some(isOwn))
      throw new Refusal(`The space may not reach ${wanted.host}:${wanted.port}, which is the server that runs it.`);
    return route;
  }

  async #routeTo(permit: Permit, scheme: "http" | "https"): Promise<Route> {
    const target = { host: permit.host, port: permit.port };
    const parent = parentProxyFor(target, scheme, this.#world.env);
    if (isAddress(permit.host)) return { target, parent, addresses: [unbracketed(permit.host)] };
    if (isLoopback(permit.host)) return { target, parent, addresses: ["127.0.0.1", "::1"] };
    // Behind a proxy, outside names often do not resolve at all.
    const answers = await this.#resolve(permit.host).catch((error) => (parent ? [] : Promise.reject(error)));
    return { target, parent, addresses: this.#vet(answers, permit, parent !== undefined) };
  }

  /** A connection that carries bytes to the target. */
  async tunnel(route: Route, signal: AbortSignal): Promise<Socket> {
    const socket = await this.firstHop(route, signal);
    return route.parent ? opening(socket, openTunnel(socket, route.parent, route.target)) : socket;
  }

  /** The same over TLS, once the target has proved that it is `host`. */
  async secure(route: Route, host: string, signal: AbortSignal): Promise<Socket> {
    if (!route.parent) return this.#connect(route.addresses, route.target.port, signal, this.#tlsTo(host));
    const secured = connectTls({ ...this.#tlsTo(host), socket: await this.tunnel(route, signal) });
    return opening(tend(secured, signal), once(secured, "secureConnect"));
  }

  /** A connection to the host's own proxy if the route has one, and to the target otherwise. */
  async firstHop({ target, addresses, parent }: Route, signal: AbortSignal): Promise<Socket> {
    if (!parent) return this.#connect(addresses, target.port, signal);
    const tls = parent.isSecure ? this.#tlsTo(parent.host) : undefined;
    return this.#connect([unbracketed(parent.host)], parent.port, signal, tls);
  }

  /** Keeps the addresses that are public or named. A proxy picks one for itself, so then all must be. */
  #vet(answers: string[], { host, port, isTrusted }: Permit, needsAll: boolean): string[] {
    const own = this.#world.ownAddresses();
    const asTarget = (address: string): Target =>
      parseTarget(isIPv6(address) ? `[${address}]` : address, port) ?? { host: address, port };
    const isAllowed = (address: string): boolean =>
      isTrusted || (isPublic(address) && !own.includes(address)) || this.#rules.find(asTarget(address)) !== undefined;
    const allowed = answers.filter(isAllowed);
    const refused = answers.find((address) => !allowed.includes(address));
    if (refused === undefined || (allowed.length > 0 && !needsAll)) return allowed;
    throw new Refusal(
      `The space may not reach ${host}:${port}, which leads to the private address ${refused}. To allow it, add "${ruleFor(asTarget(refused))}" to policy.network.allow as well.`,
    );
  }

  /** One at a time, since the whole host process shares a few threads for look-ups. */
  async #resolve(name: string): Promise<string[]> {
    const known = this.#answers.get(name);
    if (known) return known;
    if (this.#waitingLookups >= MAX_WAITING_LOOKUPS) throw new Refusal("Too many names are being looked up at once.");
    this.#waitingLookups++;
    const deadline = performance.now() + CONNECT_TIME;
    const answer = this.#lastLookup.then(() =>
      performance.now() < deadline ? this.#world.resolve(name) : Promise.reject(new Error("DNS is too slow")),
    );
    this.#answers.set(name, answer);
    const onSettled = (): void => {
      this.#waitingLookups--;
      setTimeout(() => this.#answers.delete(name), REMEMBER_TIME).unref();
    };
    this.#lastLookup = answer.then(onSettled, onSettled);
    return answer;
  }

  async #connect(addresses: string[], port: number, signal: AbortSignal, tls?: ConnectionOptions): Promise<Socket> {
    // IPv4 first, since a broken IPv6 route tends to fail by silence.
    const ordered = [...addresses].sort((a, b) => Number(isIPv6(a)) - Number(isIPv6(b)));
    let failure: unknown;
    for (const address of ordered.slice(0, MAX_ATTEMPTS)) {
      signal.throwIfAborted();
      const socket = tend(this.#world.connect(address, port, tls), signal);
      try {
        return (await opening(socket, once(socket, tls ? "secureConnect" : "connect"))).setTimeout(SILENCE_TIME);
      } catch (error) {
        failure ??= error;
      }
    }
    throw failure ?? new Error("it has no address");
  }

  #tlsTo(host: string): ConnectionOptions {
    return {
      host: unbracketed(host),
      servername: isAddress(host) ? undefined : host,
      secureContext: hostTrust(this.#world.env).context(),
      checkServerIdentity: (_, certificate) => checkServerIdentity(unbracketed(host), certificate),
      // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot send a secret to an impostor.
      rejectUnauthorized: true,
    };
  }
}
