// Usage: kernel.cjs PROCESS_NUMBER [fresh]
// A fresh kernel serves each run from a new Worker, which it starts ahead of need.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { serveRuns } from "./kernel.ts";

const [, script = "", processNumber = "", mode] = process.argv;

function startWorker(): void {
  process.chdir(WORKSPACE);
  const finished = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(script, { argv: [processNumber] });
  worker.postMessage(finished);
  // If the program ended its Worker, the host learns of it as from any kernel: by the exit.
  worker.addEventListener("close", (event) => (finished[0] ? startWorker() : process.exit((event as CloseEvent).code)));
}

if (!Bun.isMainThread) {
  const { exit } = process;
  const serve = ({ data: finished }: MessageEvent<Int32Array>): void =>
    serveRuns(Number(processNumber), () => {
      finished[0] = 1;
      exit(0);
    });
  addEventListener("message", serve as EventListener, { once: true });
} else if (mode === "fresh") {
  startWorker();
} else {
  // Started elsewhere, so that Bun loads no bunfig.toml or .env from the workspace.
  process.chdir(WORKSPACE);
  serveRuns(Number(processNumber));
}
