// Makes and closes spaces under random faults, through the library and through a server, and fails on a wrong
// outcome, on anything left behind, or on memory that grows. docs/threat-model.md gives the criteria.
import { deepStrictEqual as equal, rejects } from "node:assert";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { connect, createSpaces } from "agent-spaces";
import { surplus, takeCensus } from "./census.mjs";
import { EPISODES, GONE, PROGRAMS } from "./episodes.mjs";
import { actor, introspect } from "./host.mjs";
import { KEY, overHttp, startRelay, startServer } from "./server.mjs";

const { values } = parseArgs({
  options: {
    count: { type: "string", default: "10000" },
    seed: { type: "string", default: "1" },
    minutes: { type: "string", default: "20" },
    // Plays only the episodes whose names hold this.
    only: { type: "string", default: "" },
  },
});
const [count, minutes] = [Number(values.count), Number(values.minutes)];
if (!(count >= 2 && minutes > 0)) throw new Error("Give --count a number from 2, and --minutes one above 0.");

const AT_ONCE = 12;
const STORY_TIME = 60_000;
const MIB = 2 ** 20;
/** How much a host may grow over the second half of the spaces. */
const MAX_GROWTH = { heap: 2 * MIB, "peak RSS": 32 * MIB };
/** History is kept on purpose, so it is held to what the first half fills. */
const HISTORY_EVENTS = 100;

let problems = 0;
function report(problem) {
  console.error(`FAILED ${problem}`);
  if (++problems >= 20) process.exit(1);
}
setTimeout(() => process.exit(report(`It took over ${minutes} minutes.`) ?? 1), minutes * 60_000).unref();
process.on("SIGINT", () => process.exit(130)).on("SIGTERM", () => process.exit(143));

const folder = mkdtempSync(`${realpathSync(tmpdir())}/spaces-soak-`);
const mounted = `${folder}/mounted`;
process.env.TMPDIR = `${folder}/tmp`;
for (const path of [folder, mounted, process.env.TMPDIR])
  chmodSync(mkdirSync(path, { recursive: true }) ?? path, 0o755);
if (process.getuid() === 0) chownSync(mounted, 54321, 54321);

const site = createServer(({ url: path }, response) =>
  path === "/endless" ? response.write("more") : response.end(path),
);
await once(site.listen(0, "127.0.0.1").unref(), "listening");
const origin = `127.0.0.1:${site.address().port}`;

const python = "/usr/bin/python3";
const flags = ["--python", python, "--history-events", HISTORY_EVENTS, "--max-spaces", 4 * AT_ONCE];
const server = await startServer(folder, { policy: { network: { allow: [origin] } } }, flags, report);
process.on("exit", () => {
  server.child.kill("SIGTERM");
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
// One for all, and one for each worker to break.
const relays = await Promise.all(Array.from({ length: 1 + AT_ONCE }, () => startRelay(server.port)));
const [{ url }, ...ownRelays] = relays;

const retention = { maxEvents: HISTORY_EVENTS };
const hosts = { library: process.pid, server: server.child.pid };
const DOORS = [
  { name: "library", spaces: createSpaces({ python, retention }), pid: hosts.library },
  { name: "data", spaces: createSpaces({ python, retention, data: `${folder}/library` }), pid: hosts.library },
  { name: "connect", spaces: connect(url, { apiKey: KEY }), pid: hosts.server },
  { name: "http", spaces: overHttp(url), pid: hosts.server, tool: "actOnServer" },
].map((door) => ({ tool: "act", hasData: door.name !== "library", ...door }));

/** Each space has choices of its own, which do not depend on the order in which things happen. */
function chanceFor(number) {
  let draws = 0;
  const random = () =>
    createHash("sha256").update(`${values.seed} ${number} ${draws++}`).digest().readUInt32LE() / 2 ** 32;
  const upTo = (limit) => Math.floor(random() * limit);
  return { random, upTo, pick: (choices) => choices[upTo(choices.length)] };
}

const doorsOf = (name) => DOORS.filter(EPISODES[name].fits ?? Boolean);
const CHOICES = Object.keys(EPISODES)
  .filter((name) => name.includes(values.only))
  .flatMap((name) => doorsOf(name).flatMap((door) => Array(2 * EPISODES[name].weight).fill({ door, name })));

/** One space, from its creation to the proof that it has gone. */
async function tell(it, episode) {
  const { door, language, fresh, calls } = it;
  const options = {
    policy: { network: { allow: [] } },
    ...(door.name !== "http" && { tools: it.tools }),
    ...(it.limits && { limits: it.limits }),
    ...(it.hasFiles && { files: { kept: it.word } }),
    ...episode.options?.(it),
  };
  const space = await (episode.create?.(it, options) ?? door.spaces.create(options));
  let closing;
  Object.assign(it, {
    space,
    run: (code, more) => space.run(code, { language, fresh, ...more }),
    close: () => (closing ??= space.close()),
  });
  try {
    await episode.play(it);
  } finally {
    await it.close();
  }
  await rejects(space.run("1"), GONE);
  if (episode.calls && door.name !== "http") equal(calls, episode.calls);
}

const played = new Map();

async function play(number, given, relay) {
  const chance = chanceFor(number);
  const { door, name, language, fresh, hasFiles, limits } = {
    ...chance.pick(CHOICES),
    language: chance.pick(Object.keys(PROGRAMS)),
    fresh: chance.random() < 0.1,
    hasFiles: chance.random() < 0.2,
    ...given,
  };
  const [calls, program] = [[], PROGRAMS[language]];
  const it = {
    ...{ ...chance, number, door, language, program, hasFiles, limits, calls, origin, mounted, relay },
    fresh: fresh && language !== "bash",
    word: `word${number}`,
    tools: { act: actor((how) => calls.push(how)) },
    act: (how) => program.act(door.tool, how),
  };
  const over = new AbortController();
  const late = sleep(STORY_TIME, undefined, over).then(() => Promise.reject(new Error("It hangs.")));
  await Promise.race([tell(it, EPISODES[name]), late]).catch((error) =>
    report(`space ${number} (${name}; ${door.name}, ${language}${it.fresh ? ", fresh" : ""}): ${error.stack}`),
  );
  over.abort();
  if (!given) played.set(name, (played.get(name) ?? 0) + 1);
}

let [next, extra] = [0, count];
const started = performance.now();

async function playUpTo(end) {
  const worker = async (relay) => {
    while (next < end) {
      if (next % 1000 === 0 && next > 0)
        console.log(`${next} spaces, ${Math.round((performance.now() - started) / 1000)} s`);
      await play(next++, undefined, relay);
    }
  };
  await Promise.all(ownRelays.map(worker));
}

/** A pool follows use, so these leave each as it was the last time. Gives what is held once nothing changes any more. */
async function rest() {
  const plain = { name: "a tool answers", language: "typescript", fresh: false, hasFiles: false };
  const refill = async (door) => {
    for (let turn = 0; turn < 4; turn++) await Promise.all([1, 2, 3].map(() => play(extra++, { ...plain, door })));
    // A guest of another kind can stay in a pool for good, with whatever was warmed in it. Two new kinds push all out.
    for (const processes of [100, 101]) await play(extra++, { ...plain, door, limits: { processes } });
    equal(await door.spaces.list(), [], `${door.name} still lists spaces.`);
  };
  await Promise.all(DOORS.filter(({ name }) => name !== "connect").map(refill)).catch(({ message }) => report(message));
  for (let before = []; ; ) {
    for (const { cut } of relays) cut();
    await sleep(500);
    const census = takeCensus(hosts, folder);
    if (census.join() === before.join()) return census;
    before = census;
  }
}

async function expectNoMoreThan(baseline, when, isCounted = () => true) {
  const leaked = () => surplus(takeCensus(hosts, folder).filter(isCounted), baseline);
  for (let tries = 0; tries < 20 && leaked().length > 0; tries++) await sleep(500);
  const left = leaked();
  if (left.length > 0) report(`${left.length} things are left ${when}:\n  ${left.slice(0, 40).join("\n  ")}`);
}

const measure = async () => ({ library: await introspect(), server: await server.introspect() });

// What is opened once, at its first use, belongs to the baseline.
for (const name of ["a download completes, or never does", "a mount is written, and the run killed"])
  await Promise.all(doorsOf(name).map((door) => play(extra++, { door, name, hasFiles: true })));
const baseline = await rest();
await playUpTo(count / 2);
await rest();
const halfway = await measure();
await playUpTo(count);
await rest();
await expectNoMoreThan(baseline, "while the hosts run");

for (const [host, last] of Object.entries(await measure())) {
  if (last.hanging > 0) report(`${last.hanging} calls in the ${host} were never told to abort.`);
  for (const [kind, most] of Object.entries(MAX_GROWTH)) {
    const [from, to] = [halfway[host][kind], last[kind]];
    const figures = `${host} ${kind}: ${(from / MIB).toFixed(1)} MiB halfway, ${(to / MIB).toFixed(1)} MiB at the end`;
    if (to - from > most) report(`${figures}, and it may grow by ${most / MIB}.`);
    else console.log(figures);
  }
}

await Promise.all(DOORS.map(({ spaces }) => spaces.close?.()));
server.child.kill("SIGTERM");
const [code] = await once(server.child, "exit");
if (code !== 0) report(`The server exited with ${code}.`);
await expectNoMoreThan([], "after the hosts have stopped", (item) => /^(?:process|cgroup|mount) /.test(item));

console.table(Object.fromEntries(played));
const seconds = Math.round((performance.now() - started) / 1000);
console.log(`${next} spaces in ${seconds} s with the seed ${values.seed}: ${problems || "no"} problems.`);
process.exitCode = problems > 0 ? 1 : 0;
