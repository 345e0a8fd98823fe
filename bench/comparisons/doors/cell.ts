// One piece of work through one door, in a process of its own: cell.ts DOOR WORK FOLDER SIZE...
// It prints the milliseconds for each size as JSON, and none if the door has no such feature.
import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { doors } from "./doors.ts";
import { works } from "./works.ts";

const [doorName = "", workName = "", folder = "", ...sizes] = process.argv.slice(2);
const [way, work] = [doors[doorName], works[workName]];
assert(way && work);

await using door = await way.open(folder);
const times: number[] = [];
for (const size of sizes) {
  const space = await door.enter();
  if (!space.forgets) {
    assert.equal(await space.run("1 + 1"), "2");
    // For the pool to fill again, which would take the same cores.
    await sleep(150);
  }
  const milliseconds = await work.measure(space, Number(size), door);
  if (milliseconds === undefined) break;
  times.push(milliseconds);
}
console.log(JSON.stringify(times));
