import { InvalidArgumentError } from "commander";

const UNITS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000 };

/** In milliseconds. The unit is required, since a "30" that was meant as days would erase history. */
export function duration(text: string): number {
  const [, count, unit = ""] = /^([1-9]\d{0,5}) ?([mhd])$/i.exec(text.trim()) ?? [];
  if (count) return Number(count) * (UNITS[unit.toLowerCase()] as number);
  throw new InvalidArgumentError("Give whole minutes, hours or days, such as 30m, 12h or 7d.");
}
