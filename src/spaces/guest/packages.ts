// The `packages` option. The installers run in the space, which may reach the registries only meanwhile.
import { Secrets } from "../../gate/shield/secrets.ts";
import { within } from "../../protocol/deadline.ts";
import { abridge, SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import type { Installation, Packages } from "../../protocol/packages.ts";
import type { SecretOptions } from "../../protocol/policy.ts";
import { serviceEnv } from "./environment.ts";
import type { Guest } from "./guest.ts";
import { Network } from "./network.ts";
import { type Conceal, npmRegistries, pipRegistries, type Registries } from "./packages-registries.ts";
import { GuestProcess } from "./supervisor.ts";

const DEFAULT_TIMEOUT = 5 * 60_000;
const KEPT_OUTPUT = 8000;

/** Reads the settings once to learn the credentials, and again to put their placeholders in. */
function withSecrets<Setup>(read: (conceal: Conceal) => Registries<Setup>): Registries<Setup> & { secrets?: Secrets } {
  const found: SecretOptions = {};
  read((value, host) => {
    found[`REGISTRY_${Object.keys(found).length}`] = { value, hosts: [host] };
    return value;
  });
  const secrets = Object.keys(found).length > 0 ? new Secrets(found) : undefined;
  const placeholders = secrets?.all.map(({ placeholder }) => placeholder) ?? [];
  return { ...read(() => placeholders.shift() ?? ""), secrets };
}

/** What went wrong, if anything. */
async function runInstaller(guest: Guest, installation: Installation, env: object): Promise<string | undefined> {
  const installer = new GuestProcess();
  let output = "";
  installer.onOutput = (_, chunk) => {
    output = (output + chunk).slice(-KEPT_OUTPUT);
  };
  (await guest.supervisor()).spawn(installer, {
    argv: [`${GUEST_ROOT}/bin/bun`, "--no-install", `${GUEST_ROOT}/install.cjs`],
    cwd: "/",
    // None of the user's variables, which could name a mount to load code from.
    env: { ...serviceEnv(guest.plan.env, {}), ...env },
    stdin: JSON.stringify(installation),
  });
  const { code, signal } = await installer.ended;
  if (code === 0 && signal === 0) return undefined;
  return output.trim() || "The installer was killed. Raise limits.memoryMb and limits.processes.";
}

async function install(guest: Guest, kind: Installation["kind"], names: string[], timeout: number): Promise<void> {
  const { hosts, setup, secrets } = withSecrets<object>(kind === "python" ? pipRegistries : npmRegistries);
  const refusals = new Set<string>();
  const notify = (text: string): void => {
    // The space's policy has no say here.
    const advice = "To allow it, name it in the host's AGENT_SPACES_REGISTRY_HOSTS.";
    if (refusals.size < 3) refusals.add(text.replace(/To allow it, add .*/, advice));
  };
  const failure = (cause: string): SpaceError =>
    new SpaceError(
      "install_failed",
      `Cannot install packages.${kind} (${abridge(names.join(", "))}). ${[abridge(cause), ...refusals].join("\n")}`,
    );
  // A network of its own, so that the registries' credentials and the space's secrets never meet.
  const network = new Network({ guest, allow: [], secrets, record: () => {}, notify });
  const unwatch = guest.sandbox.watch();
  try {
    const problem = await network.withHosts(hosts, (env) =>
      within(timeout, runInstaller(guest, { kind, names, ...setup } as Installation, { ...network.env, ...env }), () =>
        failure(`It took more than ${timeout} ms. Check the registry, or raise packages.timeout.`),
      ),
    );
    if (problem !== undefined) throw failure(problem);
  } finally {
    unwatch();
  }
}

/** If this rejects, the guest must be destroyed: an installer may still be running. */
export async function installPackages(packages: Packages, guest: Guest, network: Network): Promise<void> {
  const { python = [], npm = [], timeout = DEFAULT_TIMEOUT } = packages;
  const { onRelayed } = guest;
  if (python.length > 0) {
    if (guest.plan.python instanceof Error) throw guest.plan.python;
    await install(guest, "python", python, timeout);
  }
  if (npm.length > 0) await install(guest, "npm", npm, timeout);
  guest.onRelayed = onRelayed;
  await network.open();
}
