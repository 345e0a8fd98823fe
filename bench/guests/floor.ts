// The least that Bun can do to run programs that call tools: floor.ts TOOL...
import { writeSync } from "node:fs";
import { onJsonLines } from "../lines.ts";
import type { Program } from "../types.ts";

const waiting = new Map<number, (value: unknown) => void>();
let nextId = 0;

function send(message: object): void {
  writeSync(1, `${JSON.stringify(message)}\n`);
}

for (const tool of process.argv.slice(2)) {
  Reflect.set(globalThis, tool, (input: unknown) => {
    const id = nextId++;
    send({ id, tool, input });
    return new Promise((resolve) => waiting.set(id, resolve));
  });
}

/** As a module, so that the program is at top level, as in a file of its own. */
async function run({ body, answer }: Program): Promise<void> {
  const url = URL.createObjectURL(new Blob([`${body}\nexport default ${answer};`], { type: "text/javascript" }));
  send({ answer: (await import(url)).default });
  URL.revokeObjectURL(url);
}

onJsonLines<Program | { id: number; value: unknown }>(process.stdin, (message) => {
  if ("body" in message) return void run(message);
  waiting.get(message.id)?.(message.value);
  waiting.delete(message.id);
});
