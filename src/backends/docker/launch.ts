// One space's container, from its start to the removal of all that it used.
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Hints, Sandbox, SandboxEvents, SandboxSpec } from "../backend.ts";
import type { Container } from "../container/container.ts";
import { STEWARD_COMMAND } from "../container/install.ts";
import { ContainerSandbox, memoryCap } from "../container/sandbox.ts";
import { diskTargets } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import { type Attached, startAttached } from "./attached.ts";
import { expectationsOf, SHARE_FOLDER } from "./confirm.ts";
import { type Engine, filters, Refusal } from "./engine.ts";
import { type Layout, type Mounting, withMounting } from "./mounting.ts";
import { createDisk, nameInEngine, newDiskName, openDisk, removeDisks, type Volume } from "./volumes.ts";

export type Launch = Omit<Layout, "disk"> & {
  engine: Engine;
  runtime: string | undefined;
  /** Whether the runtime has a kernel of its own, whose threads and memory the engine's limits count too. */
  hasOwnKernel: boolean;
  limits: ResolvedLimits;
  disk: SandboxSpec["disk"];
};

const CPU_PERIOD = 100_000;
const KERNEL = { bytes: 128 * 2 ** 20, threads: 512 };
const EVENT_TIME = 3000;

function settingsOf({ image, user, runtime, hasOwnKernel, limits, tmpfs }: Launch, mounting: Mounting) {
  const Memory = memoryCap(limits, tmpfs) + (hasOwnKernel ? KERNEL.bytes : 0);
  return {
    Image: image.id,
    User: `${user.uid}:${user.gid}`,
    command: STEWARD_COMMAND,
    purpose: "space",
    HostConfig: {
      ...mounting,
      Runtime: runtime,
      CapDrop: ["ALL"],
      ReadonlyRootfs: true,
      Memory,
      MemorySwap: Memory,
      // Such a kernel ends when it cannot start a thread, so there this is only the backstop.
      PidsLimit: hasOwnKernel ? 4 * limits.processes + KERNEL.threads : limits.processes,
      ...(limits.cpus && { CpuPeriod: CPU_PERIOD, CpuQuota: Math.round(limits.cpus * CPU_PERIOD) }),
    },
  };
}

/** The container has removed itself by now, but the engine remembers what last happened. */
async function causeOfEnd(engine: Engine, id: string): Promise<string> {
  type Event = { Action: string; Actor?: { Attributes?: { exitCode?: string } } };
  const path = `/events?since=1&${filters({ container: [id] })}`;
  const signal = AbortSignal.timeout(EVENT_TIME);
  let cause: string | undefined;
  try {
    for await (const { Action, Actor } of engine.follow<Event>("GET", path, undefined, signal)) {
      if (Action === "kill") cause = "was killed from outside, through Docker.";
      if (Action === "oom") cause = "ran out of memory.";
      const code = Actor?.Attributes?.exitCode;
      if (Action === "die")
        return cause ?? (code === "137" ? "was killed from outside." : `ended, with status ${code}.`);
    }
  } catch (error) {
    if (!signal.aborted) return `was lost. ${messageOf(error)}`;
  }
  return cause ?? "was lost, since the connection to Docker broke.";
}

function explainRefusal(error: unknown): unknown {
  if (!(error instanceof Refusal && /bind source path|mounts denied|not shared/i.test(error.reason))) return error;
  return new SpaceError(
    "invalid_mount",
    `Cannot mount a folder that the engine does not see. ${error.message}`,
    SHARE_FOLDER,
  );
}

export async function launch(given: Launch, events: SandboxEvents, hints: Hints): Promise<Sandbox> {
  const { engine, image, user, limits, tmpfs, mounts, confinement, disk } = given;
  const name = disk?.name ?? newDiskName();
  const onDisk = disk ? diskTargets(mounts) : [];
  let isClaimed = disk?.name !== undefined;
  let attached: Attached | undefined;
  const container: Container = {
    image: image.name,
    isVisited: false,
    attach: async () => attached as Attached,
    explainEnd: async () => {
      const next = disk ? "Its files are kept, so try again." : "Its files are gone. Create a new space.";
      return new SpaceError(
        "space_failed",
        `The space's container ${await causeOfEnd(engine, attached?.id ?? "")} ${next}`,
      );
    },
    claimDisk: () => {
      isClaimed = true;
      return name;
    },
    destroy: async () => {
      await attached?.remove();
      if (disk && !isClaimed) await removeDisks(() => engine, disk.folder, { only: name });
    },
  };
  const openVolumes = async (): Promise<Map<string, Volume>> => {
    if (!disk) return new Map();
    const placed = [...confinement.contents.keys()].filter((path) => onDisk.some((target) => isWithin(path, target)));
    const all = await (disk.name ? openDisk(engine, name) : createDisk(engine, disk.folder, name, { user, placed }));
    return new Map([...all].filter(([target]) => onDisk.includes(target)));
  };
  let sandbox: ContainerSandbox | undefined;
  try {
    const layout = { ...given, disk: await openVolumes() };
    const expected = expectationsOf(layout);
    await withMounting(engine, layout, async (mounting) => {
      attached = await startAttached(engine, settingsOf(given, mounting), nameInEngine(name));
    });
    const setup = {
      limits,
      inMemory: [...tmpfs.keys()],
      onDisk,
      mounts: mounts.map(({ target }) => target),
      noExec: confinement.noExec,
      places: expected.map(([path]) => path),
    };
    sandbox = await ContainerSandbox.start(
      container,
      { ...setup, hints, isNew: !disk?.name, guards: confinement.guards },
      events,
    );
    for (const [index, [, judge]] of expected.entries()) {
      const problem = judge(sandbox.places[index]);
      if (problem) throw problem;
    }
    return sandbox;
  } catch (error) {
    await (sandbox ?? container).destroy();
    throw explainRefusal(error);
  }
}
