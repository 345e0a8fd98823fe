// Encrypts what may hold secret or personal values.
import { createCipheriv, createDecipheriv, createHash, createHmac, randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { SpaceError } from "../protocol/errors.ts";
import { decodeValue, encodeValue } from "../protocol/values.ts";

export const DATA_KEY_VARIABLE = "AGENT_SPACES_DATA_KEY";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

function keyIn(file: string, mayMake: boolean): string {
  if (!existsSync(file)) {
    if (!mayMake) return "";
    writeFileSync(`${file}.new`, `${randomBytes(32).toString("base64url")}\n`, { mode: 0o600, flush: true });
    renameSync(`${file}.new`, file);
  }
  return readFileSync(file, "utf8");
}

export class Sealer {
  readonly #key: Buffer;
  readonly #file: string;

  constructor(folder: string, mayMakeKey = true) {
    this.#file = `${folder}/data.key`;
    this.#key = createHash("sha256")
      .update((process.env[DATA_KEY_VARIABLE] || keyIn(this.#file, mayMakeKey)).trim())
      .digest();
  }

  seal(value: unknown): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#key, nonce);
    return Buffer.concat([nonce, cipher.update(encodeValue(value).json), cipher.final(), cipher.getAuthTag()]).toString(
      "base64",
    );
  }

  /** Lets a text be looked up without being stored. */
  fingerprint(text: string): string {
    return createHmac("sha256", this.#key).update(JSON.stringify(text)).digest("base64");
  }

  /** For a header. No fingerprint gives it away, since those are of JSON. */
  password(purpose: string): string {
    return createHmac("sha256", this.#key).update(`password for ${purpose}`).digest("hex");
  }

  open<Value>(sealed: string): Value {
    const bytes = Buffer.from(sealed, "base64");
    try {
      const cipher = createDecipheriv("aes-256-gcm", this.#key, bytes.subarray(0, NONCE_BYTES));
      cipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      const json = Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString();
      return decodeValue({ json, tagged: true }) as Value;
    } catch {
      const fix = `Restore the key that it was written with: ${this.#file}, or the variable ${DATA_KEY_VARIABLE}.`;
      throw new SpaceError("data_unavailable", "The stored data cannot be decrypted.", fix);
    }
  }
}
