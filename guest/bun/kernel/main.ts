// Usage: kernel.cjs [fresh]
// A fresh kernel serves each run from a new Worker, which it starts ahead of need.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { readProcessNumber } from "../host-socket.ts";
import { libc } from "../libc.ts";
import { serveRuns } from "./kernel.ts";

const [, script = "", argument] = process.argv;

function startWorker(processNumber: number): void {
  process.chdir(WORKSPACE);
  const finished = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(script, { argv: [processNumber] });
  worker.postMessage(finished);
  // If the program ended its Worker, the host learns of it as from any kernel: by the exit.
  worker.addEventListener("close", (event) =>
    finished[0] ? startWorker(processNumber) : process.exit((event as CloseEvent).code),
  );
}

if (!Bun.isMainThread) {
  const { exit } = process;
  const serve = ({ data: finished }: MessageEvent<Int32Array>): void =>
    serveRuns(
      () => Number(argument),
      () => {
        finished[0] = 1;
        exit(0);
      },
    );
  addEventListener("message", serve as EventListener, { once: true });
} else if (argument === "fresh") {
  startWorker(readProcessNumber());
} else {
  // Started elsewhere, so that Bun loads no bunfig.toml or .env from the workspace.
  process.chdir(WORKSPACE);
  // If guest/supervise.sh started it, it has no session of its own yet, and ignores SIGINT and SIGQUIT.
  libc.setsid();
  for (const signal of [2, 3]) libc.signal(signal, 0);
  serveRuns(readProcessNumber);
}
