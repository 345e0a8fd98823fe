// Which addresses are out on the internet.
import { inRanges } from "../../ip-ranges.ts";

/** All of IPv6 outside this range is local, multicast, or IPv4 in disguise. */
const isGlobal = inRanges(["0.0.0.0/0", "2000::/3"]);

const isSpecial = inRanges([
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16"], // This machine and its link, where clouds serve credentials.
  ...["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"], // Private, and behind a carrier's NAT.
  "168.63.129.16/32", // Azure's service for its own machines.
  ...["192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "224.0.0.0/3"], // Protocols, benchmarks, multicast, reserved.
  ...["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"], // Documentation.
  ...["2001::/23", "2002::/16"], // Teredo and 6to4, which lead to IPv4 addresses.
]);

export const isPublic = (address: string): boolean => isGlobal(address) && !isSpecial(address);
