// `agent-spaces insights`. Programs and tools wrote what it quotes, so control codes are shown, not sent.
import { Learner } from "../learning/learner.ts";
import type { Insights } from "../protocol/insights.ts";
import { visible } from "../protocol/visible.ts";
import { StoredHistory } from "../store/history.ts";
import { withDatabase } from "./keys.ts";
import { type Flags, tenantAmong, withServer } from "./stats.ts";

function ofFolder({ keyId, ...flags }: Flags): Promise<Insights> {
  return withDatabase(flags, async (db) => {
    const history = new StoredHistory(db);
    const tenant = tenantAmong(await history.tenants(), keyId);
    const learner = new Learner((query) => history.read(tenant, query));
    await learner.catchUp();
    return learner.insights();
  });
}

const entry = (heading: string, quoted: string): string =>
  [heading, ...quoted.trimEnd().replaceAll("\t", "  ").split(/\r?\n/)].map(visible).join("\n  ");

function describeInsights({ failingTools, skillOffers }: Insights): string {
  const entries = [
    ...failingTools.map(({ name, calls, failures, commonestError }) =>
      entry(`Failing: ${name}, in ${failures} of its last ${calls} calls`, commonestError),
    ),
    ...skillOffers.map(({ tools, runs, skill }) =>
      entry(`Worth a skill: ${tools.join(", ")}, in ${runs} runs (${skill.language})`, skill.code),
    ),
  ];
  return entries.join("\n\n") || "No tool keeps failing, and no program is offered as a skill.";
}

export async function insights(url: string | undefined, flags: Flags): Promise<void> {
  const found = await (url === undefined ? ofFolder(flags) : withServer(url, flags, (spaces) => spaces.insights()));
  process.stdout.write(`${flags.json ? JSON.stringify(found) : describeInsights(found)}\n`);
}
