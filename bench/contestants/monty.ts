import { Monty, MontyRepl, runMontyAsync } from "@pydantic/monty";
import { timed } from "../timed.ts";
import { tools } from "../tools.ts";
import type { Start } from "../types.ts";

// From JavaScript it waits for each call before it goes on, and gives a value. `gather` needs something to await.
const prelude = "async def slowEcho_aio(value):\n    return slowEcho(value=value)\n";

export const start: Start = async (setting) => {
  const kept: MontyRepl[] = [];
  return {
    run: ({ body, answer }) =>
      timed(async () => {
        const code = `${body.includes(".aio(") ? prelude : ""}${body.replaceAll(".aio(", "_aio(")}\n${answer}`;
        if (setting !== "kept") return runMontyAsync(new Monty(code), { externalFunctions: tools as never });
        const session = new MontyRepl();
        kept.push(session);
        return session.feed(code);
      }),
    async close() {},
  };
};
