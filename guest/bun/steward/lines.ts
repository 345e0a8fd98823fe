// How the programs that prepare a container speak to the host: a line of JSON each way.
import { readSync } from "node:fs";
import { writeAll } from "../libc.ts";

export function readLine<Value>(): Value {
  const chunks: Buffer[] = [];
  while (chunks.at(-1)?.at(-1) !== 10) {
    const chunk = Buffer.allocUnsafe(64 * 1024);
    chunks.push(chunk.subarray(0, readSync(0, chunk) || process.exit(0)));
  }
  return JSON.parse(String(Buffer.concat(chunks)));
}

export function writeLine(value: unknown): void {
  writeAll(1, Buffer.from(`${JSON.stringify(value)}\n`));
}

/** Until the host has gone, since a container removes itself when it ends. */
export const stay = (): unknown => readLine();
