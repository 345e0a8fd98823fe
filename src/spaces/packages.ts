import type { Packages } from "../protocol/packages.ts";
import type { Guest } from "./guest.ts";
import type { Network } from "./network.ts";

export async function installPackages(_packages: Packages, _guest: Guest, _network: Network): Promise<void> {}
