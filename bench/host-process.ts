// The process that embeds one contestant: host-process.ts CONTESTANT SETTING LANGUAGE. See host.ts.
import type { Language, Program, Setting, Start } from "./types.ts";

const [contestant, setting, language] = process.argv.slice(2);
const { start }: { start: Start } = await import(`./contestants/${contestant}.ts`);
const runner = await start(setting as Setting, language as Language);

// A failure is left uncaught: it prints its stack and ends this process, which stops the benchmark.
process.on("message", async (program: Program) => process.send?.(await runner.run(program)));
process.on("disconnect", async () => {
  await runner.close();
  process.exit();
});
process.send?.("ready");
