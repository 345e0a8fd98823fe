import { expect, onTestFinished, test, vi } from "vitest";
import { Contexts } from "../src/server/e2b/contexts.ts";
import { Caller } from "../src/server/keyring.ts";
import { SpaceService } from "../src/server/service.ts";
import { folder, PYTHON } from "./support.ts";

test("a sleeping space that nobody asks for leaves memory, and comes back with its files and approvals", async () => {
  const options = { policy: { tools: { ask: ["list_files"] } } };
  const service = await SpaceService.open(options, { data: `${folder()}/data`, python: PYTHON, pool: 0, maxSpaces: 9 });
  onTestFinished(() => service.close());
  const caller = new Caller("t", {});
  const all = await Promise.all([1, 2, 3, 4, 5].map(() => service.create(caller, { files: { a: "" } })));
  const [left, asked, withContext, withShell] = all;
  const waiting = await left.run("list_files()");
  await withContext.contexts.create("mine", { cwd: "/tmp" });
  await Contexts.of(withShell).create("bash", "/tmp");
  await Promise.all([left, asked, withContext, withShell].map((space) => space.sleep()));
  await service.find(caller, asked.id);

  const presentAfterShelving = () => service.shelve().then(() => all.map(({ id }) => service.fleet.present.has(id)));
  expect(await presentAfterShelving()).toEqual([false, true, true, true, true]);
  expect(await presentAfterShelving()).toEqual([false, false, true, true, true]);
  const again = await service.find(caller, left.id);
  expect((await again.resume(waiting.id, { [waiting.approvals[0].id]: true })).result).toEqual(["a"]);
});

test("in a full server a key's own idle space makes room before another key's", async () => {
  const given = { data: `${folder()}/data`, python: PYTHON, pool: 0, maxSpaces: 2, sleepAfter: 3_600_000 };
  const service = await SpaceService.open({}, given);
  onTestFinished(() => service.close());
  const [other, own] = [new Caller("other", {}), new Caller("own", {})];
  const all = [await service.create(other, {}), await service.create(own, {})];
  const statesAfterOneMore = async () => {
    await service.create(own, {});
    return Promise.all(all.map(async (space) => (await space.info()).state));
  };
  const now = performance.now.bind(performance);
  const later = vi.spyOn(performance, "now").mockImplementation(() => now() + 360_000);
  onTestFinished(() => later.mockRestore());
  expect(await statesAfterOneMore()).toEqual(["awake", "asleep"]);
  expect(await statesAfterOneMore()).toEqual(["asleep", "asleep"]);
});
