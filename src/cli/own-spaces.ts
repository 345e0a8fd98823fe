import { Fleet } from "../spaces/fleet/fleet.ts";
import { Spaces } from "../spaces/spaces.ts";
import { type BackendFlags, backendOf } from "./backend-flags.ts";

/** For a command that makes one space, and so needs no pool. The library's entry would also load its client and agent. */
export const ownSpaces = (flags: BackendFlags): Spaces => new Spaces(new Fleet({ ...backendOf(flags), pool: 0 }));
