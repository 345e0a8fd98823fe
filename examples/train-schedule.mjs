// A tool returns 10,000 trips. Code in a space picks one, and only a line of output comes back.
import { setTimeout as sleep } from "node:timers/promises";
import { createSpace, tool } from "agent-spaces";
import { z } from "zod";

const STATIONS = ["Lyon", "Basel", "Turin", "Ghent", "Porto"];
const trips = Array.from({ length: 10_000 }, (_, id) => {
  const seconds = Math.floor((id * 86_400) / 10_000 / 9) * 9;
  const departs = new Date(seconds * 1000).toISOString().slice(11, 19);
  return { id, departs, to: STATIONS[id % STATIONS.length], platform: (id % 12) + 1 };
});
const notes = [];

const tools = {
  getTrainSchedule: tool({ description: "Today's departures", execute: () => trips }),
  createNote: tool({
    description: "Stores a note",
    inputSchema: z.object({ text: z.string() }),
    execute: ({ text }, { log }) => {
      notes.push(text);
      log(`Noted: ${text}`);
    },
  }),
};

const jobs = {
  TypeScript: {
    path: "code.ts",
    command: "bun run code.ts",
    content: `const trip = getTrainSchedule().find((trip) => trip.departs === "08:00:00");
createNote(JSON.stringify(trip));
`,
  },
  Python: {
    path: "job.py",
    command: "python3 job.py",
    content: `import json
trip = next(trip for trip in getTrainSchedule() if trip["departs"] == "08:00:00")
createNote(json.dumps(trip))
`,
  },
};

const space = await createSpace({ tools });
const scheduleBytes = JSON.stringify(trips).length;

for (const [language, { path, content, command }] of Object.entries(jobs)) {
  // A model would be writing the job now, and meanwhile the pool warms up.
  await sleep(400);
  const started = performance.now();
  const events = await space.apply([
    { type: "createFile", path, content },
    { type: "shell", command },
  ]);
  const took = performance.now() - started;
  const eventBytes = JSON.stringify(events).length;
  const share = ((100 * eventBytes) / scheduleBytes).toFixed(2);

  console.log(`\n${language}: ${command}\n\n${content.replace(/^(?=.)/gm, "    ")}`);
  for (const event of events) console.log(JSON.stringify(event));
  console.log(
    `\nTook ${took.toFixed(0)} ms. The tool returned ${scheduleBytes} bytes; ${eventBytes} came back (${share}%).`,
  );
  if (!events.every((event) => event.success)) process.exitCode = 1;
}

await space.close();
console.log(`\nThe host stored ${notes.length} notes.`);
