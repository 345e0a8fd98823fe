// A client's file also lists `agent-spaces mcp` itself, which would read the file and start itself again.
import { execFileSync } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { IS_WINDOWS, NESTED_VARIABLE } from "../host.ts";
import { OWN_COMMAND } from "../package-files.ts";

/** The name by which a running `agent-spaces mcp` is known to the processes below it. */
const TITLE = "agent-spaces mcp";

/** A bare name, a path or a package, with any version, tag or ending. */
const OUR_NAME = /(?:^|[\\/:])agent-spaces(?:[@:#].*|-[\d.]+\.tgz|\.(?:cmd|exe|git)|[\\/]dist[\\/]cli[\\/]main\.js)?$/;

function isOurMain(path: string): boolean {
  try {
    return realpathSync(path) === OWN_COMMAND;
  } catch {
    return false; // Most words are not files.
  }
}

export function isOwnEntry(entry: unknown, workspace: string): boolean {
  const { command, args } = Object(entry);
  const given = [command, args].flat().filter((word) => typeof word === "string");
  // A shell gets the whole command as one argument, while a path may hold spaces.
  return [given, given.flatMap((text) => text.split(/[\s"']+/))].some((all) => {
    const words = all.filter((word) => word !== "" && word !== "--");
    return words.some(
      (word, at) => words[at + 1] === "mcp" && (OUR_NAME.test(word) || isOurMain(resolve(workspace, word))),
    );
  });
}

function describeProcess(pid: number): { title: string | undefined; parent: number } {
  if (process.platform === "linux") {
    const parent = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
    return { title: readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0")[0], parent };
  }
  const line = execFileSync("/bin/ps", ["-o", "ppid=", "-o", "args=", "-p", String(pid)], { stdio: "pipe" });
  const [, parent, title] = /(\d+) +(.*\S)/.exec(String(line)) ?? [];
  return { title, parent: Number(parent) };
}

/** Whether `agent-spaces mcp` started this process, as through a script. Unlike a variable, a title cannot be cleared. */
export function isNested(pid = process.ppid): boolean {
  if (IS_WINDOWS) return NESTED_VARIABLE in process.env;
  try {
    const { title, parent } = describeProcess(pid);
    return title === TITLE || (parent > 0 && isNested(parent));
  } catch {
    return false; // It has ended, or is hidden from this user.
  }
}

export function showToNested(): void {
  process.title = TITLE;
  process.env[NESTED_VARIABLE] = "1";
}
