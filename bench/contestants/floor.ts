import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { interpreterCommand, spawnOptions, timeProcess } from "../commands.ts";
import { onJsonLines } from "../lines.ts";
import { bun, python } from "../machine.ts";
import { timed } from "../timed.ts";
import { callTool, type ToolName, toolNames } from "../tools.ts";
import type { Language, Runner, Start } from "../types.ts";

type GuestMessage = { id: number; tool: ToolName; input: unknown } | { answer: unknown };

export const start: Start = async (setting, language) => {
  if (setting === "cold" || setting === "shell") {
    return {
      run(program) {
        const [file, ...args] =
          setting === "shell" ? ["/bin/sh", "-c", program.body] : interpreterCommand(program, language);
        return timeProcess(setting, async () => spawn(file, args, spawnOptions));
      },
      async close() {},
    };
  }
  if (setting !== "kept") return startGuest(language);

  const guests: Runner[] = [];
  return {
    run(program) {
      const guest = startGuest(language);
      guests.push(guest);
      return guest.run(program);
    },
    async close() {
      await Promise.all(guests.map((guest) => guest.close()));
    },
  };
};

function startGuest(language: Language): Runner {
  const [interpreter, file] = language === "python" ? [python, "floor.py"] : [bun, "floor.ts"];
  const child = spawn(interpreter, [join(import.meta.dirname, "../guests", file), ...toolNames], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const send = (message: object): boolean => child.stdin.write(`${JSON.stringify(message)}\n`);

  let pending: PromiseWithResolvers<unknown> | undefined;
  child.on("exit", (code) => pending?.reject(new Error(`${file} exited with ${code}.`)));
  onJsonLines<GuestMessage>(child.stdout, async (message) => {
    if ("tool" in message) send({ id: message.id, value: await callTool(message.tool, message.input) });
    else pending?.resolve(message.answer);
  });

  return {
    run: (program) =>
      timed(() => {
        pending = Promise.withResolvers();
        send(program);
        return pending.promise;
      }),
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}
