// The certificate authority by which the gate stands in for a secret's host. Its key never leaves this process.
// It only ever writes two fixed shapes of certificate (RFC 5280), and reads none.
import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from "node:crypto";
import { isAddress, unbracketed } from "../../protocol/host-rule.ts";

const DAY = 86_400_000;
const LIFETIME = 3650 * DAY;

const hex = (digits: string): Buffer => Buffer.from(digits, "hex");

/** A DER value of less than 64 KiB. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const octets = (bytes: Buffer): Buffer => der(0x04, bytes);
const oid = (digits: string): Buffer => der(0x06, hex(digits));
const TRUE = hex("0101ff");
const ECDSA_WITH_SHA256 = sequence(oid("2a8648ce3d040302"));

const commonName = (text: string): Buffer => sequence(der(0x31, sequence(oid("550403"), der(0x0c, Buffer.from(text)))));

function time(milliseconds: number): Buffer {
  const digits = `${new Date(milliseconds).toISOString().slice(0, 19).replace(/\D/g, "")}Z`;
  return digits < "2050" ? der(0x17, Buffer.from(digits.slice(2))) : der(0x18, Buffer.from(digits));
}

const extension = {
  isAuthority: sequence(oid("551d13"), TRUE, octets(sequence(TRUE, hex("020100")))),
  signsCertificates: sequence(oid("551d0f"), TRUE, octets(hex("03020106"))),
  servesTls: sequence(oid("551d25"), octets(sequence(oid("2b06010505070301")))),
  keyId: (id: Buffer) => sequence(oid("551d0e"), octets(octets(id))),
  issuerKeyId: (id: Buffer) => sequence(oid("551d23"), octets(sequence(der(0x80, id)))),
  names: (hosts: string[]) => sequence(oid("551d11"), octets(sequence(...hosts.map(alternativeName)))),
};

function alternativeName(host: string): Buffer {
  if (!isAddress(host)) return der(0x82, Buffer.from(host));
  if (!host.includes(":")) return der(0x87, Buffer.from(host.split(".").map(Number)));
  const [before = "", after = ""] = unbracketed(host)
    .split("::")
    .map((half) => half.replace(/:?(\w+)/g, (_, group) => group.padStart(4, "0")));
  return der(0x87, hex(before + after.padStart(32 - before.length, "0")));
}

type Party = { name: Buffer; publicKey: Buffer; privateKey: KeyObject; id: Buffer };

function newParty(name: string): Party {
  const pair = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const publicKey = pair.publicKey.export({ type: "spki", format: "der" });
  const id = createHash("sha256").update(publicKey).digest().subarray(0, 20);
  return { name: commonName(name), publicKey, privateKey: pair.privateKey, id };
}

function certify(subject: Party, issuer: Party, extensions: Buffer[]): string {
  const body = sequence(
    der(0xa0, hex("020102")), // Version 3.
    der(0x02, Buffer.of(1), randomBytes(15)), // A positive serial number.
    ECDSA_WITH_SHA256,
    issuer.name,
    sequence(time(Date.now() - DAY), time(Date.now() + LIFETIME)),
    subject.name,
    subject.publicKey,
    der(0xa3, sequence(extension.keyId(subject.id), extension.issuerKeyId(issuer.id), ...extensions)),
  );
  const signature = der(0x03, Buffer.of(0), sign("sha256", body, issuer.privateKey));
  return new X509Certificate(sequence(body, ECDSA_WITH_SHA256, signature)).toString();
}

export class Authority {
  readonly #self: Party;
  readonly certificate: string;

  constructor(name = "Agent Spaces gate") {
    this.#self = newParty(name);
    this.certificate = certify(this.#self, this.#self, [extension.isAuthority, extension.signsCertificates]);
  }

  /** What a TLS server needs to answer for these hosts, as PEM. */
  issue(hosts: string[]): { key: string; cert: string } {
    const server = newParty("Agent Spaces server");
    return {
      key: String(server.privateKey.export({ type: "pkcs8", format: "pem" })),
      cert: certify(server, this.#self, [extension.servesTls, extension.names(hosts)]),
    };
  }
}
