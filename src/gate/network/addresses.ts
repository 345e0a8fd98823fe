// Which addresses are out on the internet.
import { BlockList, isIPv4, isIPv6 } from "node:net";

/** Whether an address lies in one of the ranges, each written as `address/bits`. */
export function inRanges(ranges: readonly string[]): (address: string) => boolean {
  const lists = { ipv4: new BlockList(), ipv6: new BlockList() };
  for (const range of ranges) {
    const [first = "", bits] = range.split("/");
    if (isIPv4(first) && Number(bits) <= 32) lists.ipv4.addSubnet(first, Number(bits), "ipv4");
    if (isIPv6(first) && Number(bits) <= 128) lists.ipv6.addSubnet(first, Number(bits), "ipv6");
  }
  return (address) => (isIPv4(address) ? lists.ipv4.check(address, "ipv4") : lists.ipv6.check(address, "ipv6"));
}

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
