// A space's folders, mounts and guards, as Docker's mounts.
//
// Docker cannot mount a part of a tmpfs again, fill one before the start, or bind a read-only folder noexec. Where a policy needs that,
// a helper holds volumes that can, and fills them. The space binds from where the engine has mounted those, and
// its mounts stay when the helper and its volumes go.
import { posix } from "node:path";
import type { Planting } from "../../protocol/steward.ts";
import { readLine, unfitImage } from "../container/install.ts";
import type { Identity } from "../identity.ts";
import type { CheckedMount } from "../mounts.ts";
import { foldersAbove } from "../paths.ts";
import { type Confinement, seedOf } from "../policy/confinement.ts";
import type { Guard } from "../policy/guards.ts";
import { LABEL } from "./attached.ts";
import { notOnPodman } from "./checks.ts";
import type { Engine } from "./engine.ts";
import { guestProgram, type Image, withHelper } from "./images.ts";
import type { Volume } from "./volumes.ts";

export type Layout = {
  isPodman: boolean;
  image: Image;
  user: Identity;
  tmpfs: Map<string, number>;
  disk: Map<string, Volume>;
  mounts: CheckedMount[];
  confinement: Confinement;
};

export type Mounting = { Mounts: object[]; Tmpfs: Record<string, string> };

/** The folder of what stands in for hidden and refused paths. */
const STAND_INS = "stand-ins";

/** Podman would make these writable and executable, with no size, in a read-only root. */
const PODMAN_SCRATCH = ["/run", "/var/tmp"];

/** Not what is mounted below it, which Docker would leave writable. */
const bind = (Source: string, Target: string, ReadOnly: boolean): object => ({
  ...{ Type: "bind", Source, Target, ReadOnly },
  BindOptions: { NonRecursive: true },
});

const named = ({ Name }: Volume, Target: string): object => ({ Type: "volume", Source: Name, Target });

const unnamed = (Target: string, Options: { type: string; device: string; o: string }): object => ({
  ...{ Type: "volume", Target },
  VolumeOptions: { NoCopy: true, Labels: { [LABEL]: "helper" }, DriverConfig: { Name: "local", Options } },
});

function tmpfsOptions(bytes: number, { user, confinement, isPodman }: Layout): string {
  // Podman refuses uid and gid. Its U means the container's user, and it would copy in what the image has there.
  const owner = isPodman ? "U,notmpcopyup" : `uid=${user.uid},gid=${user.gid}`;
  return `size=${bytes},${owner},mode=755,nosuid,nodev,${confinement.noExec ? "noexec" : "exec"}`;
}

/** Those in the image are part of its last layer. */
export const mountedGuards = ({ guards }: Confinement): Guard[] => guards.filter(({ view }) => view.kind !== "image");

/** `held` gives the engine's path for a folder of the space, or for `STAND_INS`, if the helper has it. */
function mountingOf(layout: Layout, held: (target: string) => string | undefined): Mounting {
  const { image, tmpfs, disk, mounts, confinement } = layout;
  const Tmpfs: Mounting["Tmpfs"] = {};
  // Docker takes one mount for each place, so a guard replaces the mount that it stands on.
  const Mounts = new Map<string, object>();
  const show = (source: string | undefined, target: string, isReadOnly: boolean): unknown =>
    Mounts.set(target, bind(source ?? "", target, isReadOnly));
  for (const [target, bytes] of tmpfs) {
    if (held(target)) show(held(target), target, false);
    else Tmpfs[target] = tmpfsOptions(bytes, layout);
  }
  for (const [target, volume] of disk) Mounts.set(target, named(volume, target));
  // One that the helper holds is read-only already, and to ask for that again would clear its noexec.
  for (const { source, target, writable } of mounts) show(held(target) ?? source, target, !writable && !held(target));
  for (const { access, view, source, target, isFolder } of mountedGuards(confinement)) {
    const standIn = access === "refused" ? "refusal" : isFolder ? "closed-folder" : "closed-file";
    const own = view.kind === "memory" && (disk.get(view.target)?.Mountpoint ?? held(view.target));
    if (access === "hidden" || access === "refused") show(`${held(STAND_INS)}/${standIn}`, target, true);
    else show(own ? own + target.slice(view.target.length) : source, target, access !== "writable");
  }
  for (const path of [...image.volumes, ...(layout.isPodman ? PODMAN_SCRATCH : [])])
    if (!Mounts.has(path)) Tmpfs[path] ??= "ro";
  return { Mounts: [...Mounts.values()], Tmpfs };
}

type Preparation = { planting: Planting; volumes: object[]; places: Map<string, string> };

/** The helper's volumes, where it has each that is to be held, and what it is to put in them. */
function preparationOf(layout: Layout): Preparation {
  const { tmpfs, disk, mounts, confinement } = layout;
  const { planting, volumes, places }: Preparation = { planting: { seeds: [] }, volumes: [], places: new Map() };
  const hold = (target: string, type: string, device: string, o: string): string => {
    const place = `/held-${places.size}`;
    places.set(target, place);
    volumes.push(unnamed(place, { type, device, o }));
    return place;
  };
  const own = [...tmpfs.keys(), ...disk.keys()];
  const outerOf = (path: string): string | undefined =>
    foldersAbove(path).find((way) => own.includes(way) || mounts.some(({ target }) => target === way));
  for (const target of own) {
    const seed = seedOf(confinement, target);
    // Docker would make the folders on the way to a mount as root's.
    for (const { target: point } of mounts)
      if (outerOf(point) === target && posix.dirname(point) !== target) seed.set(point, undefined);
    if (seed.size === 0) continue;
    const volume = disk.get(target);
    // At its own place, since a new volume takes its owner from the image's folder there.
    if (volume) volumes.push(named(volume, target));
    const place = volume ? target : hold(target, "tmpfs", "tmpfs", tmpfsOptions(tmpfs.get(target) ?? 0, layout));
    const entries = [...seed].map(([path, content]): [string, string | null] => [
      path,
      content === undefined ? null : Buffer.from(content).toString("base64"),
    ]);
    planting.seeds.push({ place, target, entries });
  }
  for (const { source, target } of confinement.noExec ? mounts : [])
    hold(target, "none", source, "bind,ro,noexec,nosuid,nodev");
  if (mountedGuards(confinement).some(({ access }) => access === "hidden" || access === "refused"))
    planting.standIns = { place: hold(STAND_INS, "tmpfs", "tmpfs", "size=1m,mode=777"), refusal: confinement.refusal };
  return { planting, volumes, places };
}

/** `start` must start the space's container before it resolves. */
export async function withMounting<Value>(
  engine: Engine,
  layout: Layout,
  start: (mounting: Mounting) => Promise<Value>,
): Promise<Value> {
  const { image, user } = layout;
  const { volumes, planting, places } = preparationOf(layout);
  if (volumes.length === 0) return start(mountingOf(layout, () => undefined));
  // It drops a volume's options: a folder in memory would have no size, and a mount would be empty.
  const dropped = layout.isPodman && [...places.keys()].find((target) => target !== STAND_INS);
  if (dropped) {
    throw layout.tmpfs.has(dropped)
      ? notOnPodman(`limits.diskMb on ${dropped} in memory, with guarded files or a deep mount in it`, "a data folder")
      : notOnPodman("policy.commands.allow with a mount", "policy.commands.deny");
  }
  const settings = {
    Image: image.id,
    User: `${user.uid}:${user.gid}`,
    command: guestProgram("plant"),
    HostConfig: { CapDrop: ["ALL"], ReadonlyRootfs: true, Mounts: volumes },
  };
  return withHelper(engine, settings, async (helper) => {
    if (!(await readLine(helper.stream, `${JSON.stringify(planting)}\n`)))
      throw unfitImage(image.name, helper.complaint());
    type Inspected = { Mounts: { Source: string; Destination: string }[] };
    const { Mounts } = await engine.ask<Inspected>("GET", `/containers/${helper.id}/json`);
    return start(
      mountingOf(layout, (target) => Mounts.find(({ Destination }) => Destination === places.get(target))?.Source),
    );
  });
}
