// The one folder that a host process keeps: the guest's runtime, a generated /etc, and the sandboxes' sockets.
import {
  accessSync,
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { GUEST_BUILD } from "../../package-files.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { canReach } from "../identity.ts";
import { abandonedIn, ownPrefix } from "./owner.ts";

/** What a space sees of the host's /etc. All else there is generated, since host configuration holds secrets. */
export const SHARED_ETC = ["/etc/alternatives", "/etc/ssl/certs"];

const ETC = {
  passwd: "space:x:1000:1000:space:/tmp/home:/bin/bash\nnobody:x:65534:65534:nobody:/:/bin/false\n",
  group: "space:x:1000:\nnogroup:x:65534:\n",
  hosts: "127.0.0.1 localhost space\n::1 localhost\n",
};

/** Readable by a space's user whatever the host's umask is. */
export function makeFolder(path: string): void {
  if (!existsSync(dirname(path))) makeFolder(dirname(path));
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}

export function makeFile(path: string, content: string | Uint8Array): void {
  writeFileSync(path, content);
  chmodSync(path, 0o755);
}

function copyFile(from: string, to: string): void {
  copyFileSync(from, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
  chmodSync(to, 0o755);
}

/** The guest's programs that only a container runs. */
const FOR_CONTAINERS = /^(?:steward|move-in|survey|plant)\.cjs/;

function copy(from: string, to: string): void {
  makeFolder(to);
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    if (entry.isDirectory()) copy(`${from}/${entry.name}`, `${to}/${entry.name}`);
    else if (!FOR_CONTAINERS.test(entry.name)) copyFile(`${from}/${entry.name}`, `${to}/${entry.name}`);
  }
}

let folder: string | undefined;

export function runtimeFolder(): string {
  if (folder) return folder;
  const preferred = realpathSync(tmpdir());
  const base = canReach(preferred, undefined) ? preferred : "/tmp";
  for (const abandoned of abandonedIn(base)) {
    if (lstatSync(abandoned, { throwIfNoEntry: false })?.uid === process.getuid?.())
      rmSync(abandoned, { recursive: true, force: true });
  }
  const made = mkdtempSync(`${base}/${ownPrefix()}`);
  process.once("exit", () => rmSync(made, { recursive: true, force: true, maxRetries: 2 }));
  chmodSync(made, 0o711);
  makeFolder(`${made}/etc`);
  for (const [name, content] of Object.entries(ETC)) makeFile(`${made}/etc/${name}`, content);
  for (const path of SHARED_ETC) makeFolder(`${made}${path}`);
  // Without it, a library outside the default folders is not found. It lists only their names.
  if (existsSync("/etc/ld.so.cache")) copyFile("/etc/ld.so.cache", `${made}/etc/ld.so.cache`);
  folder = made;
  return made;
}

/** A copy of the guest's runtime, with empty files for bubblewrap to mount onto. Each Python compiles its own. */
export function copyGuest(): string {
  const guest = mkdtempSync(`${runtimeFolder()}/guest-`);
  copy(GUEST_BUILD, guest);
  for (const point of ["bin/bun", "bin/rg", "host.sock"]) makeFile(`${guest}/${point}`, "");
  try {
    accessSync(`${guest}/bin/tool`, constants.X_OK);
  } catch {
    throw new SpaceError(
      "runtime_unavailable",
      `Programs cannot run from ${dirname(runtimeFolder())}.`,
      "Set TMPDIR to a folder that is not mounted noexec.",
    );
  }
  return guest;
}
