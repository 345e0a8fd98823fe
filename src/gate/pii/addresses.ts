// Email and IP addresses.
import { isIPv6 } from "node:net";
import { ESCAPE, finder, matchesAt, source, spanOf } from "./finder.ts";

/** Scripts that put spaces between words. The others would take the sentence around an address with it. */
const LETTER = source`A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff\u1e00-\u1eff`;
const UNSPACED = source`[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]`;
const ESCAPED_LETTER = source`\\u0(?:0[c-fC-F]|[1-5][\da-fA-F])[\da-fA-F]`;
const LOCAL = source`(?:[${LETTER}\d_.+-]|%2[bB]|%[89A-F][\dA-F]|(?<=[OoDd])'|\\(?<=(?=${ESCAPED_LETTER})\\)){1,64}`;
const LABEL = source`(?:[${LETTER}\d-]{1,63}|${UNSPACED}{1,20})`;
const AT = source`(?:@|%40|\\u0040)`;

const DOMAIN = new RegExp(
  source`${AT}((?:${LABEL}\.){1,8}(?:xn--[a-z\d]{2,20}|[${LETTER}]{2,24}|${UNSPACED}{2,4}))`,
  "g",
);
const NAME_BEFORE = new RegExp(`(?<=(${LOCAL}|${UNSPACED}{1,20}))`, "y");
/** Passes the rest of an escape, and punctuation, that were read as the start of a name. */
const NAME_START = new RegExp(source`(?:(?<=[\\%[;])[\w]{1,5}?(?<=${ESCAPE}))?[.'+-]{0,64}`, "y");
/** `pkg@1.2.3-rc.final`, `icon@2x.png` and `getty@tty1.service`. */
const NO_DOMAIN = /^v?\d+\.[\dx]+\b|\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|tgz|service|socket)$/;

export const findEmails = finder(DOMAIN, (match, text) => {
  NAME_BEFORE.lastIndex = match.index;
  const name = NAME_BEFORE.exec(text)?.[1];
  if (!name || name === "git" || NO_DOMAIN.test(match[1] as string)) return undefined;
  matchesAt(NAME_START, text, match.index - name.length);
  const start = NAME_START.lastIndex;
  return start < match.index ? { start, end: match.index + match[0].length, kind: "EMAIL" } : undefined;
});

const OCTET = source`(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const IPV4 = new RegExp(
  source`\.${OCTET}\.${OCTET}\.${OCTET}(?![A-Za-z\d]|\.\d|-(?:alpha|beta|rc|dev|SNAPSHOT))
    (?<=(?<![A-Za-z\d](?<!${ESCAPE})|\d\.)(${OCTET})\.\d+\.\d+\.\d+)`,
  "g",
);
/** `version: 1.2.3.4`, `pkg==1.2.3.4`, `pkg-1.2.3.4`, `^1.2.3.4`, `lib.so.1.2.3.4` and `Chrome/120.0.0.0`. */
const AFTER_VERSION = new RegExp(
  source`(?<=(?:[Vv]ersion|VERSION|\b(?:[Vv]er|[Bb]uild|[Rr]elease|[Ff]irmware|[Ss]ection))(?: is)?[ "'\\:=.>]{1,6}
    |\w(?<!ip|addr|src|dst|host)[=~<>]=|[a-z](?<!ip)-|\^|\.so\.|(?<![\w/.])[A-Z][A-Za-z]{1,24}/)`,
  "y",
);
/** This machine, no machine and a netmask. */
const NOBODY = new Set(["0", "127", "255"]);

export const findIpv4 = finder(IPV4, (match, text) => {
  const first = match[1] as string;
  const start = match.index - first.length;
  if (NOBODY.has(first) || matchesAt(AFTER_VERSION, text, start)) return undefined;
  return { start, end: match.index + match[0].length, kind: "IP" };
});

const HEX = source`[\da-fA-F]`;
const IPV6 = new RegExp(
  source`:(?=${HEX}{0,4}:)(?<=(?<!\w(?<!${ESCAPE})|(?:\b${HEX}{1,4}|:):)(${HEX}{1,4}):)
    (?=(?:${HEX}{1,4}:){0,6}:|(?:${HEX}{1,4}:){6})
    (?::?${HEX}{1,4}(?::{1,2}${HEX}{1,4}){0,6}(?:::)?|:)(?!\w|\.\d)`,
  "g",
);

/** A short address must begin as those in use do, or `a::b` and the slice `[2000::2]` would be addresses. */
function isLikelyIpv6(address: string): boolean {
  if (!isIPv6(address) || !/\w{3}/.test(address)) return false;
  return (
    address.split(":").length > 5 || (/^(?:[23]\w{3}|f[cd]\w\w|fe80):/i.test(address) && !/^\d+::\d*$/.test(address))
  );
}

export const findIpv6 = finder(IPV6, (match) => {
  const first = match[1] as string;
  return isLikelyIpv6(first + match[0]) ? { ...spanOf(match, "IP"), start: match.index - first.length } : undefined;
});
