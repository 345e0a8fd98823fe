// What both hosts have in them: the library's imports this, and the server loads it with --tools.
import { setImmediate as nextTurn } from "node:timers/promises";
import { getHeapCodeStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { tool } from "agent-spaces";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

/** Calls that hang, and have not been told to abort. */
let hanging = 0;

/** One tool that answers, fails, hangs or needs approval, as its caller says. */
export const actor = (onCall = () => {}) =>
  tool({
    inputSchema: { type: "object", properties: { how: { type: "string" } }, required: ["how"] },
    needsApproval: ({ how }) => how === "ask",
    execute: ({ how }, { abortSignal }) => {
      onCall(how);
      if (how === "fail") throw new Error("out of order");
      if (how !== "hang") return `did ${how}`;
      abortSignal.throwIfAborted();
      hanging++;
      abortSignal.addEventListener("abort", () => hanging--);
      return new Promise(() => {});
    },
  });

/** What only a process itself can tell. `heap` includes buffers, and not compiled code, which grows for a long time. */
export async function introspect() {
  // What a finalizer frees goes with a later collection.
  for (let round = 0; round < 3; round++) await nextTurn(collect());
  const { heapUsed, external } = process.memoryUsage();
  const code = getHeapCodeStatistics();
  const heap = heapUsed + external - code.code_and_metadata_size - code.bytecode_and_metadata_size;
  // The RSS of one moment varies by tens of MiB with when memory was last given back.
  return { heap, "peak RSS": 1024 * process.resourceUsage().maxRSS, hanging };
}

process.on("message", async () => process.send(await introspect()));
process.on("disconnect", () => process.exit(1));
process.channel?.unref();

export default { actOnServer: actor() };
