// The certificate authorities that the host trusts, which its spaces then trust too.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { delimiter } from "node:path";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import type { Env } from "../../host-proxy.ts";

export type Trust = { bundle: string; context(): SecureContext };

const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
const ADDITIONS = ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"];
/** Nothing else is taken from a file, which may hold a private key too. */
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const HASHED_NAME = /^[\da-f]{8}\.\d+$/;

/** From a file, or from a folder as OpenSSL keeps one. */
function certificatesIn(path: string): string[] {
  try {
    if (!statSync(path).isDirectory())
      return readFileSync(path, "latin1").replaceAll("\r", "").match(CERTIFICATE) ?? [];
    return readdirSync(path).flatMap((name) => (HASHED_NAME.test(name) ? certificatesIn(`${path}/${name}`) : []));
  } catch {
    return []; // As in OpenSSL and Node, a setting that leads nowhere adds nothing.
  }
}

let last: { key: string; trust: Trust } | undefined;

/** SSL_CERT_FILE replaces the system's authorities, and the other settings add to them. */
export function hostTrust(env: Env): Trust {
  const base = env.SSL_CERT_FILE || SYSTEM_BUNDLES.find(existsSync);
  const paths = [base, ...ADDITIONS.map((name) => env[name]), ...(env.SSL_CERT_DIR?.split(delimiter) ?? [])];
  const key = JSON.stringify(paths);
  if (last?.key === key) return last.trust;
  const found = [...new Set(paths)].flatMap((path) => (path ? certificatesIn(path) : []));
  const ca = [...new Set([...(base ? [] : rootCertificates), ...found])];
  let made: SecureContext | undefined;
  const context = (): SecureContext => {
    made ??= createSecureContext({ ca });
    return made;
  };
  last = { key, trust: { bundle: `${ca.join("\n")}\n`, context } };
  return last.trust;
}
