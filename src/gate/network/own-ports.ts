// The ports on which this process serves its API. No rule lets a space reach them.
import { inRanges } from "../../ip-ranges.ts";

export const ownPorts = new Set<number>();

/** With IPv4 in IPv6's clothes, whichever address that is. */
export const isThisMachine = inRanges(["127.0.0.0/8", "0.0.0.0/8", "::/127", "::ffff:0:0/96"]);
