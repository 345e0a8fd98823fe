// Hosts, as a policy names them and as a guest asks for them. Both are read here, into one canonical form.
import { z } from "zod";

/** `host` is as in a URL: lower case, in Punycode, and in brackets if it is an IPv6 address. */
export type Target = { host: string; port: number };

/** With `below`, it stands for the names that end in `.host`. */
export type HostRule = { host: string; port: number | undefined; below: boolean };

const AUTHORITY = /^(\[[\da-f:.]+\]|(?:[\w.-]|\P{ASCII})+)(?::(\d{1,5}))?$/iu;
const CANONICAL = /^(?:\[[\da-f:]+\]|[\w-]+(?:\.[\w-]+)*)$/;
const MAX_HOST_LENGTH = 253;

function parseAuthority(text: string): Omit<HostRule, "below"> | undefined {
  const [, name, digits] = AUTHORITY.exec(text) ?? [];
  if (!name || name.length > MAX_HOST_LENGTH || !URL.canParse(`http://${name}`)) return undefined;
  const host = new URL(`http://${name}`).hostname.replace(/\.$/, "");
  const port = digits === undefined ? undefined : Number(digits);
  return CANONICAL.test(host) && port !== 0 && (port ?? 0) <= 65_535 ? { host, port } : undefined;
}

export function parseTarget(text: string, defaultPort?: number): Target | undefined {
  const { host, port = defaultPort } = parseAuthority(text) ?? {};
  return host && port ? { host, port } : undefined;
}

export function parseRule(text: string): HostRule | undefined {
  const below = text.startsWith("*.");
  const parsed = parseAuthority(below ? text.slice(2) : text);
  return parsed && !(below && isAddress(parsed.host)) ? { ...parsed, below } : undefined;
}

export const isAddress = (host: string): boolean => /^(?:\[|[\d.]+$)/.test(host);

export const isLoopback = (host: string): boolean => /^(?:localhost|\[::1\]|127\.[\d.]+)$/.test(host);

/** As sockets and certificates want it. */
export const unbracketed = (host: string): string => host.replace(/^\[|\]$/g, "");

const LOCALHOST = ["127.0.0.1", "[::1]"];

export const isSameHost = (a: string, b: string): boolean =>
  a === b || (a === "localhost" && LOCALHOST.includes(b)) || (b === "localhost" && LOCALHOST.includes(a));

export const coversHost = (rule: HostRule, host: string): boolean =>
  rule.below ? host.endsWith(`.${rule.host}`) : isSameHost(rule.host, host);

function problemWith(text: string): string | undefined {
  const rule = parseRule(text);
  if (!rule) {
    const meant = /^\w+:\/\//.test(text) && URL.canParse(text) ? new URL(text).host : "";
    const forms = 'Write "example.com", "*.example.com", "example.com:8443" or "[2001:db8::1]:8443"';
    return `is not a host. ${meant ? `Write "${meant}"` : forms}, with no scheme or path.`;
  }
  // Clients take these for their own machine, and would never ask the proxy.
  const isOwn = /\.localhost$|^0\.0\.0\.0$|^\[::\]$/.test(rule.below ? `.${rule.host}` : rule.host);
  return isOwn ? `always means the space itself. Write "localhost:${rule.port ?? "PORT"}".` : undefined;
}

/** `host`, `*.host` or `host:port`. */
export const hostRuleSchema = z.string().superRefine((text, context) => {
  const problem = problemWith(text);
  if (problem) context.addIssue(`${JSON.stringify(text.slice(0, 300))} ${problem}`);
});
