// Puts secrets into the headers of requests to their hosts, and takes them out of every response.
import type { IncomingMessage } from "node:http";
import type { Transform } from "node:stream";
import { constants, createBrotliDecompress, createUnzip } from "node:zlib";
import { coversHost, type HostRule, type Target } from "../../protocol/host-rule.ts";
import type { ByteFilter } from "../shield/masker.ts";
import { type Secret, type Secrets, unmasking } from "../shield/secrets.ts";
import { type Header, listIn, without } from "./headers.ts";
import { Refusal, readRules } from "./rules.ts";

// With these options, an empty body is no error.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const unbrotli = (): Transform => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH });
const DECODERS = new Map(Object.entries({ gzip: unzip, "x-gzip": unzip, deflate: unzip, br: unbrotli }));
const MAX_CODINGS = 2;

/** Changes a header's value, or for Basic credentials the text that they encode. */
function edit([name, value]: Header, change: (text: string) => string): Header {
  const [, encoded] = (name.toLowerCase() === "authorization" && /^basic +([a-z\d+/]+=*)$/i.exec(value)) || [];
  if (!encoded) return [name, change(value).replace(/[\r\n]+$/, "")]; // A value that was read from a file ends in one.
  const credentials = Buffer.from(encoded, "base64").toString("latin1");
  const changed = change(credentials);
  return [name, changed === credentials ? value : `Basic ${Buffer.from(changed, "latin1").toString("base64")}`];
}

export class RequestSecrets {
  readonly #secrets: Secrets;
  readonly #rules: [Secret, HostRule[]][];

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
    this.#rules = secrets.all.map((secret) => [secret, readRules(secret.hosts)]);
  }

  for({ host, port }: Target): Secret[] {
    const covers = (rule: HostRule): boolean => (rule.port ?? port) === port && coversHost(rule, host);
    return this.#rules.flatMap(([secret, rules]) => (rules.some(covers) ? [secret] : []));
  }

  /** The headers with the values of `allowed` in them, and the names of those that were used. */
  inject(method: string, headers: Header[], allowed: Secret[]): { headers: Header[]; used: string[] } {
    const used = new Set<string>();
    const change = (text: string): string => {
      const present = allowed.filter(({ placeholder }) => text.includes(placeholder));
      for (const { name } of present) used.add(name);
      return present.length > 0 ? unmasking(present).bytes.mask(text) : text;
    };
    const injected = headers.map(askForReadable).map((header) => edit(header, change));
    const hasRange = without(headers, ["range", "request-range"]).length < headers.length;
    if (used.size > 0 && (method === "TRACE" || hasRange)) {
      throw new Refusal(
        `A request with a secret cannot use ${hasRange ? "Range" : "TRACE"}, since its answer could give the secret away. Send it without.`,
      );
    }
    return { headers: injected, used: [...used] };
  }

  /** For a status line or a header, whose bytes are read as Latin-1. */
  mask(text: string): string {
    return this.#secrets.masking.bytes.mask(text);
  }

  bodyMasker(): ByteFilter {
    return this.#secrets.masking.bytes.byteStream();
  }
}

/** The streams that make an answer's body readable. Throws if there are none for it. */
export function decodersFor({ headers }: IncomingMessage): Transform[] {
  const codings = listIn(headers["content-encoding"]).filter((coding) => coding !== "identity");
  if (codings.length > MAX_CODINGS || !codings.every((coding) => DECODERS.has(coding)))
    throw new Error("its answer has an encoding that cannot be checked for secrets; gzip, deflate and br can be");
  return codings.reverse().flatMap((coding) => DECODERS.get(coding)?.() ?? []);
}

function askForReadable([name, value]: Header): Header {
  if (name.toLowerCase() !== "accept-encoding") return [name, value];
  const readable = listIn(value).filter((coding) => DECODERS.has(coding.replace(/\s*;.*/, "")));
  return [name, readable.join(", ") || "identity"];
}
