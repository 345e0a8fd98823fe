// A space's folders, mounts and guards, as Docker's mounts.
//
// Docker cannot mount a part of a tmpfs again, fill one before the start, or bind noexec. Where a policy needs that,
// a helper holds volumes that can, and fills them. The space binds from where the engine has mounted those, and
// its mounts stay when the helper and its volumes go.
import { posix } from "node:path";
import type { Planting } from "../../protocol/steward.ts";
import { readLine, unfitImage } from "../container/install.ts";
import type { Identity } from "../identity.ts";
import type { CheckedMount } from "../mounts.ts";
import { isWithin } from "../paths.ts";
import { type Confinement, seedOf } from "../policy/confinement.ts";
import type { Guard } from "../policy/guards.ts";
import { LABEL } from "./attached.ts";
import type { Engine } from "./engine.ts";
import { guestProgram, type Image, withHelper } from "./images.ts";
import type { Volume } from "./volumes.ts";

export type Layout = {
  image: Image;
  user: Identity;
  tmpfs: Map<string, number>;
  disk: Map<string, Volume>;
  mounts: CheckedMount[];
  confinement: Confinement;
};

export type Mounting = { Mounts: object[]; Tmpfs: Record<string, string> };

/** Where the helper has what stands in for a hidden or refused path. */
const STAND_INS = "/stand-ins";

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

const tmpfsOptions = (bytes: number, { user, confinement }: Layout): string =>
  `size=${bytes},uid=${user.uid},gid=${user.gid},mode=755,nosuid,nodev,${confinement.noExec ? "noexec" : "exec"}`;

/** Those in the image are part of its last layer. */
export const mountedGuards = ({ guards }: Confinement): Guard[] => guards.filter(({ view }) => view.kind !== "image");

/** `held` gives the engine's path for a place in the helper, if that has it. */
function mountingOf(layout: Layout, held: (place: string) => string | undefined): Mounting {
  const { image, tmpfs, disk, mounts, confinement } = layout;
  const { Mounts, Tmpfs }: Mounting = { Mounts: [], Tmpfs: {} };
  /** To make a bind read-only would clear its noexec, so such a one is made from what is read-only already. */
  const show = (view: { source: string; target: string }, rest: string, isReadOnly: boolean): object => {
    const ready = isReadOnly ? held(placeOf("read-only", view.target, layout)) : undefined;
    const source = ready ?? held(placeOf("writable", view.target, layout)) ?? view.source;
    return bind(source + rest, view.target + rest, isReadOnly && !ready);
  };
  for (const [target, bytes] of tmpfs) {
    if (held(placeOf("writable", target, layout))) Mounts.push(show({ source: "", target }, "", false));
    else Tmpfs[target] = tmpfsOptions(bytes, layout);
  }
  for (const [target, volume] of disk)
    Mounts.push(confinement.noExec ? show({ source: "", target }, "", false) : named(volume, target));
  for (const mount of mounts) Mounts.push(show(mount, "", !mount.writable));
  for (const { access, view, source, target, isFolder } of mountedGuards(confinement)) {
    const standIn = access === "refused" ? "refusal" : isFolder ? "closed-folder" : "closed-file";
    // Docker takes one mount for each place.
    const earlier = Mounts.findIndex((mount) => "Target" in mount && mount.Target === target);
    if (earlier >= 0) Mounts.splice(earlier, 1);
    if (access === "hidden" || access === "refused") Mounts.push(bind(`${held(STAND_INS)}/${standIn}`, target, true));
    else if (access === "program") Mounts.push(bind(source, target, true));
    else Mounts.push(show(view, target.slice(view.target.length), access === "readOnly"));
  }
  const taken = [...tmpfs.keys(), ...disk.keys(), ...mounts.map(({ target }) => target)];
  for (const path of image.volumes)
    if (!taken.includes(path)) Tmpfs[path] = "ro";
  return { Mounts, Tmpfs };
}

/** In the helper the space's folders lie side by side, so that none is mounted in another. */
function placeOf(kind: "writable" | "read-only", target: string, { tmpfs, disk, mounts }: Layout): string {
  return `/${kind}-${[...tmpfs.keys(), ...disk.keys(), ...mounts.map((mount) => mount.target)].indexOf(target)}`;
}

/** The helper's mounts by their places in it, and what it is to put there. */
function preparationOf(layout: Layout): { volumes: Map<string, object>; planting: Planting } {
  const { tmpfs, disk, mounts, confinement } = layout;
  const volumes = new Map<string, object>();
  const planting: Planting = { seeds: [] };
  const addNoExec = (kind: "writable" | "read-only", target: string, device: string): void => {
    const place = placeOf(kind, target, layout);
    const o = `bind,noexec,nosuid,nodev${kind === "writable" ? "" : ",ro"}`;
    volumes.set(place, unnamed(place, { type: "none", device, o }));
  };
  const own = [...tmpfs.keys(), ...disk.keys()];
  for (const target of own) {
    const [place, volume] = [placeOf("writable", target, layout), disk.get(target)];
    const seed = seedOf(confinement, target);
    // The folders on the way to a mount would be root's.
    for (const { target: point } of mounts) {
      const outer = [...own, ...mounts.map((mount) => mount.target)].filter(
        (way) => way !== point && isWithin(point, way),
      );
      if (outer.every((way) => isWithin(target, way)) && isWithin(posix.dirname(point), `${target}/`))
        seed.set(point, undefined);
    }
    const entries = [...seed].map(([path, content]): Planting["seeds"][number]["entries"][number] => [
      path,
      content === undefined ? null : Buffer.from(content).toString("base64"),
    ]);
    if (seed.size > 0) planting.seeds.push({ place, target, entries });
    if (volume && confinement.noExec) addNoExec("writable", target, volume.Mountpoint);
    else if (volume && seed.size > 0) volumes.set(place, named(volume, place));
    else if (seed.size > 0)
      volumes.set(
        place,
        unnamed(place, { type: "tmpfs", device: "tmpfs", o: tmpfsOptions(tmpfs.get(target) ?? 0, layout) }),
      );
  }
  for (const { source, target, writable } of confinement.noExec ? mounts : []) {
    addNoExec("read-only", target, source);
    if (writable) addNoExec("writable", target, source);
  }
  if (mountedGuards(confinement).some(({ access }) => access === "hidden" || access === "refused")) {
    planting.standIns = { place: STAND_INS, refusal: confinement.refusal };
    volumes.set(STAND_INS, unnamed(STAND_INS, { type: "tmpfs", device: "tmpfs", o: "size=1m,mode=777" }));
  }
  return { volumes, planting };
}

/** `start` must start the space's container before it resolves. */
export async function withMounting<Value>(
  engine: Engine,
  layout: Layout,
  start: (mounting: Mounting) => Promise<Value>,
): Promise<Value> {
  const { image, user } = layout;
  const { volumes, planting } = preparationOf(layout);
  if (volumes.size === 0) return start(mountingOf(layout, () => undefined));
  const settings = {
    Image: image.id,
    User: `${user.uid}:${user.gid}`,
    command: guestProgram("plant"),
    HostConfig: { CapDrop: ["ALL"], ReadonlyRootfs: true, Mounts: [...volumes.values()] },
  };
  return withHelper(engine, settings, async (helper) => {
    if (!(await readLine(helper.stream, `${JSON.stringify(planting)}\n`)))
      throw unfitImage(image.name, helper.complaint());
    type Inspected = { Mounts: { Source: string; Destination: string }[] };
    const { Mounts } = await engine.ask<Inspected>("GET", `/containers/${helper.id}/json`);
    return start(mountingOf(layout, (place) => Mounts.find(({ Destination }) => Destination === place)?.Source));
  });
}
