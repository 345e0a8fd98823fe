// The watchdogs of sandboxes in which nothing runs. Together they look only so often, however many they are,
// and all look soon when the host loses much memory or disk space.
import { freemem } from "node:os";
import { totalGrowth } from "../enforce/growth.ts";

/** Makes a watchdog look within so many milliseconds. */
type Rouse = (delay: number) => void;

const LOOKS_A_SECOND = 25;
const ROUSED_LOOKS_A_SECOND = 500;
const ALARMING_BYTES = 256 * 2 ** 20;
/** Of the memory that was free. */
const ALARMING_SHARE = 0.8;

const dozing = new Set<Rouse>();
let calm = { memory: 0, disk: 0 };

function checkHost(): void {
  const now = { memory: freemem(), disk: totalGrowth() };
  calm.memory = Math.max(calm.memory, now.memory);
  if (now.memory >= calm.memory * ALARMING_SHARE && now.disk - calm.disk < ALARMING_BYTES) return;
  calm = now;
  for (const [index, rouse] of [...dozing].entries()) rouse((1000 * index) / ROUSED_LOOKS_A_SECOND);
}

/** Gives the milliseconds for which it may doze. */
export function doze(rouse: Rouse): number {
  checkHost();
  dozing.add(rouse);
  return (1000 * dozing.size) / LOOKS_A_SECOND;
}

export function stopDozing(rouse: Rouse): void {
  dozing.delete(rouse);
}
