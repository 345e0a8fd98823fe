import type { BackendOptions } from "../../protocol/backend-options.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import { resolveLimits } from "../../protocol/options.ts";
import { HOME } from "../../protocol/package-homes.ts";
import type { Furnishing } from "../../protocol/steward.ts";
import { type Backend, type Check, failedCheck, type Plan, type SandboxSpec } from "../backend.ts";
import { runtimesOf } from "../container/install.ts";
import { type Identity, isRoot } from "../identity.ts";
import { checkMounts } from "../mounts.ts";
import { diskTargets, ownTargets, tmpfsSizes } from "../own-folders.ts";
import { isWithin, WORKSPACE_ALIAS } from "../paths.ts";
import { commonPlan } from "../plan.ts";
import { confine, isConfined, UNCONFINED } from "../policy/confinement.ts";
import { removeAbandoned } from "./attached.ts";
import { describeEngine, type Info, infoOf, isPodman, notOnPodman, refuseUnenforceable } from "./checks.ts";
import { findEndpoint } from "./endpoint.ts";
import { Engine } from "./engine.ts";
import { coversIn, needsSurvey, treeOf } from "./image-tree.ts";
import { Images } from "./images.ts";
import { launch } from "./launch.ts";
import { readRecord, removeDisks } from "./volumes.ts";

const DEFAULT_USER: Identity = { uid: 1000, gid: 1000 };

const furnishingFor = (user: Identity): Furnishing => ({
  user,
  // A new volume takes its owner from the image.
  folders: [WORKSPACE, HOME],
  links: { [WORKSPACE_ALIAS]: WORKSPACE },
});

/** An ordinary user's mounts are used as that user. */
function hostUser(): Identity | undefined {
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  return isRoot() || uid === undefined ? undefined : { uid, gid: gid || uid };
}

export class DockerBackend implements Backend {
  readonly name = "docker";
  readonly #options: BackendOptions;
  #found: { engine: Engine; images: Images } | undefined;
  #info: Info | undefined;

  constructor(options: BackendOptions) {
    this.#options = options;
  }

  async plan(spec: SandboxSpec): Promise<Plan> {
    const { runtime } = this.#options;
    const { engine, images } = this.#find();
    const info = await this.#askInfo();
    const limits = resolveLimits(spec.limits);
    refuseUnenforceable(spec, info);
    const { mounts, listings, owner } = await checkMounts(spec, { programs: [] });
    const record = await readRecord(spec.disk);
    // A root host makes up a group for an owner that has root's, which would take an image each time.
    const mounter = owner && {
      uid: owner.uid,
      gid: mounts.some(({ stats }) => stats.gid === owner.gid) ? owner.gid : owner.uid,
    };
    const user = record?.user ?? (mounts.length > 0 ? (mounter ?? hostUser()) : undefined) ?? DEFAULT_USER;
    const plain = await images.furnished(furnishingFor(user));

    // No layer can change such a folder's owner.
    const declared = spec.disk && diskTargets(mounts).find((path) => plain.volumes.some((top) => isWithin(path, top)));
    if (declared) {
      const problem = `In the image ${plain.name}, ${declared} is in a VOLUME, so a space's files cannot last there.`;
      throw new SpaceError("runtime_unavailable", problem, "Build it without that line.");
    }
    const tmpfs = tmpfsSizes(limits, mounts, spec.disk !== undefined);
    const own = ownTargets(limits, mounts, spec.disk !== undefined);
    const survey = needsSurvey(spec) ? await images.survey(plain) : undefined;
    const confinement = isConfined(spec)
      ? await confine(spec, record?.placed, treeOf(survey, mounts, listings, own), {
          runtimes: survey?.runtimes ?? [],
          runOnHost: mounts.flatMap(({ runOnHost }) => runOnHost),
        })
      : UNCONFINED;
    const covers = coversIn(confinement);
    const image = covers ? await images.furnished({ ...furnishingFor(user), covers }) : plain;
    const hasOwnKernel = /runsc|gvisor|kata/i.test(runtime ?? info.DefaultRuntime ?? "");
    return {
      ...commonPlan(image.id, spec, mounts, confinement),
      ...runtimesOf(image.name, image.findings),
      start: (events, hints) =>
        launch(
          {
            engine,
            runtime,
            hasOwnKernel,
            isPodman: isPodman(info),
            image,
            user,
            limits,
            tmpfs,
            mounts,
            confinement,
            disk: spec.disk,
          },
          events,
          hints,
        ),
    };
  }

  readonly removeDisks: Backend["removeDisks"] = (folder, which) =>
    removeDisks(() => this.#find().engine, folder, which);

  async checks(): Promise<Check[]> {
    try {
      const { engine, images } = this.#find();
      this.#info = undefined;
      const info = await this.#askInfo();
      const image = await images.furnished(furnishingFor(DEFAULT_USER)).catch((error: Error) => error);
      return describeEngine(engine.endpoint, info, this.#options.runtime, image);
    } catch (error) {
      return [failedCheck("docker", error)];
    }
  }

  #find(): { engine: Engine; images: Images } {
    if (this.#found) return this.#found;
    const endpoint = findEndpoint();
    if (!endpoint) {
      const fix = "Install and start Docker Desktop, Colima or Podman, or set DOCKER_HOST.";
      throw new SpaceError("isolation_unavailable", "No Docker engine was found.", fix);
    }
    const engine = new Engine(endpoint);
    this.#found = { engine, images: new Images(engine, this.#options.image) };
    return this.#found;
  }

  async #askInfo(): Promise<Info> {
    if (this.#info) return this.#info;
    const { engine } = this.#find();
    const { runtime } = this.#options;
    const info = await infoOf(engine);
    if (info.OSType !== "linux")
      throw new SpaceError(
        "isolation_unavailable",
        `Docker runs ${info.OSType} containers.`,
        "Switch it to Linux ones.",
      );
    if (runtime && isPodman(info) && runtime !== info.DefaultRuntime)
      throw notOnPodman(`the runtime "${runtime}"`, "make that its default in containers.conf");
    const runtimes = Object.keys(info.Runtimes ?? {});
    // One of containerd's shims, such as io.containerd.kata.v2, need not be listed.
    if (runtime && !runtimes.includes(runtime) && !runtime.includes(".")) {
      const fix = `Install it in the engine, or choose among ${runtimes.join(", ")}.`;
      throw new SpaceError("isolation_unavailable", `Docker has no runtime "${runtime}".`, fix);
    }
    this.#info = info;
    await removeAbandoned(engine, Date.parse(info.SystemTime) / 1000).catch(() => {}); // The next host tries again.
    return info;
  }
}
