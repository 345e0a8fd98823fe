// Which backend runs the spaces.
import type { BackendOptions } from "../protocol/backend-options.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { type Backend, type Check, failedCheck } from "./backend.ts";
import { BubblewrapBackend } from "./bubblewrap/backend.ts";
import { refuseForeignDisk } from "./disk-makers.ts";
import { hasSignOfEngine } from "./docker/endpoint.ts";

/** `reason` says why, where nobody named it. */
type Choice = { backend: Backend; reason?: string };

const ASKED = "it was asked for";

const docker = async (options: BackendOptions): Promise<Backend> =>
  new (await import("./docker/backend.ts")).DockerBackend(options);

const kubernetes = async (options: BackendOptions): Promise<Backend> =>
  new (await import("./kubernetes/backend.ts")).KubernetesBackend(options);

async function automatic(options: BackendOptions): Promise<Choice> {
  const { image, runtime, python } = options;
  if (image || runtime)
    return { backend: await docker(options), reason: `\`${image ? "image" : "runtime"}\` needs it` };
  const bubblewrap = new BubblewrapBackend(python);
  if (python) return { backend: bubblewrap, reason: "`python` names an interpreter of this machine" };
  if (process.platform !== "linux") return { backend: await docker(options), reason: "bubblewrap needs Linux" };
  // With nothing to fall back on, a trial would only take time.
  if (!hasSignOfEngine()) return { backend: bubblewrap, reason: "this is Linux, and no Docker engine was found" };
  const fault = await bubblewrap.trial();
  if (!fault) return { backend: bubblewrap, reason: "it works here, and starts sooner than Docker" };
  return { backend: await docker(options), reason: `bubblewrap does not work here. ${messageOf(fault)}` };
}

/** Stands for a backend that is chosen, and loaded, at first use. */
class LateBackend implements Backend {
  name: string;
  readonly #choose: () => Promise<Choice>;
  #choice: Promise<Choice> | undefined;

  constructor(name: string, choose: () => Promise<Choice>) {
    this.name = name;
    this.#choose = choose;
  }

  readonly plan: Backend["plan"] = async (spec) => {
    const { backend, reason } = await this.#chosen();
    const why = (reason ?? ASKED).replace(/\.?$/, ".");
    refuseForeignDisk(spec.disk, backend.name, why);
    return backend.plan(spec).catch((error) => {
      if (!reason || backend.name === "bubblewrap" || error?.code !== "isolation_unavailable") throw error;
      throw new SpaceError(error.code, `Docker was chosen, since ${why}`, error.message);
    });
  };

  readonly removeDisks: Backend["removeDisks"] = async (...given) =>
    (await this.#chosen()).backend.removeDisks(...given);

  async checks(): Promise<Check[]> {
    try {
      const { backend, reason = ASKED } = await this.#chosen();
      return [{ name: "backend", ok: true, detail: `${backend.name}, since ${reason}` }, ...(await backend.checks())];
    } catch (error) {
      return [failedCheck("backend", error)];
    }
  }

  async #chosen(): Promise<Choice> {
    this.#choice ??= this.#choose();
    const choice = await this.#choice;
    this.name = choice.backend.name;
    return choice;
  }
}

export function chooseBackend(options: BackendOptions): Backend {
  const { backend = "auto", python, image, runtime } = options;
  const refuse = (problem: string, fix: string): never => {
    throw new SpaceError("invalid_options", problem, fix);
  };
  if (backend === "bubblewrap" && (image || runtime))
    refuse("Bubblewrap has no `image` or `runtime`.", 'Leave them out, or choose the backend "docker".');
  if (python && (image || runtime || backend === "docker" || backend === "kubernetes"))
    refuse(
      "`python` names an interpreter of this machine, which a container cannot use.",
      "Leave it out: the image's python3 is taken.",
    );
  if (options.kubernetes && backend !== "kubernetes")
    refuse("The option `kubernetes` is for that backend alone.", 'Leave it out, or choose the backend "kubernetes".');
  const choices = {
    auto: () => automatic(options),
    bubblewrap: async () => ({ backend: new BubblewrapBackend(python) }),
    docker: async () => ({ backend: await docker(options) }),
    kubernetes: async () => ({ backend: await kubernetes(options) }),
  };
  return new LateBackend(backend, choices[backend]);
}
