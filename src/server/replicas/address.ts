// Where other replicas reach this one.
import { networkInterfaces } from "node:os";
import { SpaceError } from "../../protocol/errors.ts";
import { parseTarget } from "../../protocol/host-rule.ts";

/** `url` is where it listens. Of all addresses, it takes the first that leads off the machine, as a pod's does. */
export function addressOf(url: string, advertise: string | undefined): string {
  const { hostname, port: listening } = new URL(url);
  const port = Number(listening || 80);
  if (advertise !== undefined) {
    const target = parseTarget(advertise.replace(/^http:\/\/|\/$/gi, ""), port);
    if (target) return `${target.host}:${target.port}`;
    throw new SpaceError(
      "invalid_options",
      `--advertise takes HOST or HOST:PORT, such as 10.0.0.5, not "${advertise}".`,
    );
  }
  if (hostname !== "0.0.0.0" && hostname !== "[::]") return `${hostname}:${port}`;
  const outer = Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal, scopeid }) => !internal && !scopeid);
  const four = outer.find(({ family }) => family === "IPv4")?.address;
  const six = hostname === "[::]" && outer[0] ? `[${outer[0].address}]` : undefined;
  return `${four ?? six ?? "127.0.0.1"}:${port}`;
}
