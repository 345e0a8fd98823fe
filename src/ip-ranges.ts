import { BlockList, isIPv4, isIPv6 } from "node:net";

/** Whether an address lies in one of the ranges, each an address or `address/bits`. Any other text holds none. */
export function inRanges(ranges: readonly string[]): (address: string) => boolean {
  const lists = { ipv4: new BlockList(), ipv6: new BlockList() };
  for (const range of ranges) {
    const [, first = "", bits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
    if (isIPv4(first) && Number(bits ?? 32) <= 32) lists.ipv4.addSubnet(first, Number(bits ?? 32), "ipv4");
    if (isIPv6(first) && Number(bits ?? 128) <= 128) lists.ipv6.addSubnet(first, Number(bits ?? 128), "ipv6");
  }
  return (address) => (isIPv4(address) ? lists.ipv4.check(address, "ipv4") : lists.ipv6.check(address, "ipv6"));
}
