// `tool NAME 'JSON'`: a tool call from the shell. Prints the result as JSON.
import { messageOf } from "../../src/protocol/errors.ts";
import { encodeValue } from "../../src/protocol/values.ts";
import { Client } from "./tools/client.ts";

async function main([name, ...texts]: string[]): Promise<void> {
  if (!name || name === "--help")
    throw new Error(`Usage: tool NAME ['JSON' | -]. With "-", the JSON is read from stdin.`);
  const args: unknown[] = [];
  for (const text of texts) {
    try {
      args.push(JSON.parse(text === "-" ? await Bun.stdin.text() : text));
    } catch (error) {
      throw new Error(`The argument is not JSON (${messageOf(error)}). Write it like: tool ${name} '{"key": "value"}'`);
    }
  }
  const client = new Client();
  client.socket.greet({ role: "command" });
  console.log(encodeValue(client.wait(client.call(name, args)) ?? null).json);
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`tool: ${messageOf(error)}`);
  process.exitCode = 1;
});
