// A replica that is frozen cannot end its guests, which would go on writing to disks that another replica has taken.
// So a process beside it does that, unless it keeps hearing that the lease was renewed.
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import type { Lease } from "../../store/lease.ts";

/** Each line has the milliseconds until it acts, and the backend. Kubernetes needs none: a pod's next user clears it. */
const PROGRAM = String.raw`
const fs = require("node:fs");
const replica = process.ppid;
const attempt = (act) => { try { return act(); } catch {} };
const parentOfSandbox = (pid) => /^\d+ \(bwrap\) . (\d+)/.exec(fs.readFileSync("/proc/" + pid + "/stat", "latin1"))[1];
const doomedOn = {
  bubblewrap: () => fs.readdirSync("/proc").filter((pid) => attempt(() => parentOfSandbox(pid)) === String(replica)),
  // A container ends with its connection, and that only with the replica.
  docker: () => [replica],
};
let timer;
require("node:readline").createInterface(process.stdin).on("close", () => process.exit()).on("line", (line) => {
  const [left, backend] = line.split(" ");
  const act = () => doomedOn[backend]?.().forEach((pid) => attempt(() => process.kill(Number(pid), "SIGKILL")));
  clearTimeout(timer);
  timer = setTimeout(act, Number(left));
});
`;

/** `arm` does not wait for the next renewal. It also ends with this process. */
export type DeadMan = { arm(): void; end(): void };

export function startDeadMan(lease: Lease, backend: { name: string }): DeadMan {
  let child: ChildProcess | undefined;
  const start = (): ChildProcess => {
    // Detached, so that what stops the replica's process group does not stop it.
    const started = spawn(process.execPath, ["-e", PROGRAM], {
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
      env: {},
    });
    const forget = (): void => {
      if (child === started) child = undefined; // The next renewal starts another.
    };
    started.on("error", forget).on("exit", forget).unref();
    (started.stdin as Socket | null)?.on("error", forget).unref();
    return started;
  };
  // A replica that is able to ends its guests itself, a little sooner.
  const arm = (): void => {
    if (!lease.isHeld) return;
    child ??= start();
    child.stdin?.write(`${lease.left + lease.length / 10} ${backend.name}\n`);
  };
  const standDown = (): void => void child?.stdin?.write("0 none\n");
  lease.on("renewed", arm).on("lapsed", standDown);
  const end = (): void => {
    lease.off("renewed", arm).off("lapsed", standDown);
    child?.stdin?.end();
  };
  return { arm, end };
}
