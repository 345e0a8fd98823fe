// Keeps web pages out. A browser lets any page send requests to loopback, also under a name that the page's owner controls.
import type { IncomingHttpHeaders } from "node:http";
import { SpaceError } from "../protocol/errors.ts";
import { coversHost, type HostRule, isAddress, parseRule, parseTarget } from "../protocol/host-rule.ts";

function hostRule(text: string): HostRule {
  const rule = parseRule(text);
  if (rule) return rule;
  throw new SpaceError(
    "invalid_options",
    `--allow-host takes a name such as spaces.example.com or *.example.com, not "${text}".`,
  );
}

function origin(text: string): string {
  if (/^https?:\/\/[^/*]+\/?$/i.test(text) && URL.canParse(text)) return new URL(text).origin;
  throw new SpaceError(
    "invalid_options",
    `--allow-origin takes an origin such as https://app.example.com, not "${text}".`,
  );
}

export class Origins {
  readonly #hosts: HostRule[];
  readonly #origins: Set<string>;
  #lastHost: string | undefined;

  constructor(hosts: string[], origins: string[]) {
    this.#hosts = ["localhost", ...hosts].map(hostRule);
    this.#origins = new Set(origins.map(origin));
  }

  /** Throws `forbidden`. Gives the origin of a page from elsewhere that may read the reply. */
  check({ host = "", origin }: IncomingHttpHeaders): string | undefined {
    if (host !== this.#lastHost) this.#checkHost(host);
    if (origin === undefined || origin === `http://${host}` || origin === `https://${host}`) return undefined;
    if (this.#origins.has(origin)) return origin;
    throw new SpaceError("forbidden", "Pages of this Origin may not use the server. Name it with --allow-origin.");
  }

  /** An address is always taken: only a name can be made to lead here by someone else. */
  #checkHost(text: string): void {
    const { host, port } = parseTarget(text, 80) ?? {};
    if (
      !host ||
      !(isAddress(host) || this.#hosts.some((rule) => coversHost(rule, host) && (rule.port ?? port) === port))
    )
      throw new SpaceError("forbidden", "The server does not answer to this Host. Name it with --allow-host.");
    this.#lastHost = text;
  }
}
