// One piece of work through one door, in a process of its own: cell.ts DOOR WORK SIZE FOLDER. Prints the milliseconds.
import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { doors } from "./doors.ts";
import { works } from "./works.ts";

const [doorName = "", workName = "", size, folder = ""] = process.argv.slice(2);
const [way, work] = [doors[doorName], works[workName]];
assert(way && work);

await using door = await way.open(folder);
const space = await door.enter();
if (!space.forgets) {
  assert.equal(await space.run("1 + 1"), "2");
  // For the pool to fill again, which would take the same cores.
  await sleep(200);
}
console.log((await work.measure(space, Number(size), door)) ?? "");
