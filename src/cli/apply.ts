import { readText } from "../config/read-text.ts";
import { readOperations } from "../spaces/api/operations-text.ts";
import { type SpaceFlags, withSpace } from "./open-space.ts";
import { writeGuestText } from "./terminal.ts";

export async function apply(file: string, flags: SpaceFlags): Promise<void> {
  const operations = readOperations(await readText(file));
  for (const operation of operations)
    if (operation.type === "message") writeGuestText(process.stderr, `${operation.content}\n`);
  const events = await withSpace(flags, file, (space) => space.apply(operations));
  writeGuestText(process.stdout, `${JSON.stringify(events, null, flags.json ? 0 : 2)}\n`);
  if (events.some((event) => "success" in event && !event.success)) process.exitCode = 1;
}
