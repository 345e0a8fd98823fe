import { expect, onTestFinished, test } from "vitest";
import { Caller } from "../src/server/keyring.ts";
import { SpaceService } from "../src/server/service.ts";
import { folder, PYTHON } from "./support.ts";

test("a sleeping space that nobody asks for leaves memory, and comes back with its files and approvals", async () => {
  const options = { policy: { tools: { ask: ["list_files"] } } };
  const service = await SpaceService.open(options, { data: `${folder()}/data`, python: PYTHON, pool: 0, maxSpaces: 9 });
  onTestFinished(() => service.close());
  const caller = new Caller("t", {});
  const all = await Promise.all([1, 2, 3, 4].map(() => service.create(caller, { files: { a: "" } })));
  const [left, asked, withContext] = all;
  const waiting = await left.run("list_files()");
  await withContext.contexts.create("mine", { cwd: "/tmp" });
  await Promise.all([left, asked, withContext].map((space) => space.sleep()));
  await service.find(caller, asked.id);

  const presentAfterShelving = () => service.shelve().then(() => all.map(({ id }) => service.fleet.present.has(id)));
  expect(await presentAfterShelving()).toEqual([false, true, true, true]);
  expect(await presentAfterShelving()).toEqual([false, false, true, true]);
  const again = await service.find(caller, left.id);
  expect((await again.resume(waiting.id, { [waiting.approvals[0].id]: true })).result).toEqual(["a"]);
});
