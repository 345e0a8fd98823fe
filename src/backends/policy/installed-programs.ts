// Finds every program in the system's folders, not only those on PATH: /usr/lib holds hundreds.
import { execFile } from "node:child_process";
import { SpaceError } from "../../protocol/errors.ts";
import type { Program } from "../../protocol/steward.ts";
import { programsAmong } from "../enforce/programs.ts";
import { statsOf } from "../file-stats.ts";

/** `find` is several times as fast as a walk from here. No space can enter a folder that is root's alone. */
function executablesIn(roots: string[]): Promise<string[]> {
  const closed = ["-type", "d", "-user", "0", "!", "-perm", "-001", "-prune"];
  const command = [...roots, "-mindepth", "1", ...closed, "-o", "-type", "f", "-perm", "/111", "-print0"];
  return new Promise((resolve, reject) =>
    execFile("find", command, { env: { PATH: "/usr/bin:/bin" }, maxBuffer: 2 ** 28 }, (error, output, complaints) => {
      const isComplete = !error || (error.code === 1 && /^(.*(Permission denied|No such file.*)\n)+$/.test(complaints));
      if (isComplete) return resolve(output.split("\0").slice(0, -1));
      const problem = `policy.commands needs a list of this machine's programs. ${complaints || error.message}`;
      reject(new SpaceError("policy_unenforceable", problem, "Check that findutils is installed."));
    }),
  );
}

const scans = new Map<string, { stamp: string; programs: Promise<Program[]> }>();

/** A scan takes a second or so, and is kept until the folders change that installing a program touches. */
export function installedPrograms(roots: string[]): Promise<Program[]> {
  const signs = roots.flatMap((root) =>
    ["", "/bin", "/sbin", "/lib", "/libexec", "/local/bin", "/local/sbin"].map((part) => root + part),
  );
  const stamp = [...signs, "/var/lib/dpkg/status"].map((path) => statsOf(path)?.mtimeMs).join();
  const key = roots.join("\0");
  const known = scans.get(key);
  if (known?.stamp === stamp) return known.programs;
  const programs = executablesIn(roots).then((files) => programsAmong(files, roots));
  scans.set(key, { stamp, programs });
  programs.catch(() => scans.delete(key));
  return programs;
}
