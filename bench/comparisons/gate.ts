import assert from "node:assert";
import { createSpaces, type Space, tool } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, time } from "./side-by-side.ts";

const PROGRAMS = {
  typescript: `let right = 0; for (let n = 0; n < 1000; n++) if ((await crm.find({ n, key: process.env.KEY })).n === n) right++; right`,
  python: `import os\nkey = os.environ["KEY"]\nsum(crm.find(n=n, key=key)["n"] == n for n in range(1000))`,
};
const KEY = "a-key-of-the-usual-length-0123456789";

async function measure(): Promise<Line[]> {
  const find = tool({ execute: ({ n, key }) => ({ n: key === KEY ? n : -1, name: "A customer", tags: ["new"] }) });
  const tools = { crm: { find, remove: tool({ execute: () => null }), pay: tool({ execute: () => null }) } };
  await using spaces = createSpaces({ python, pool: 0 });
  const plain = await spaces.create({ tools, env: { KEY } });
  const guarded = await spaces.create({
    tools,
    policy: { tools: { allow: ["crm.*"], deny: ["*.remove*"], ask: ["*.pay*"] } },
    secrets: { KEY: { value: KEY, tools: ["crm.find"] }, OTHER: { value: "another-secret-value", tools: ["crm.pay"] } },
  });

  const lines: Line[] = [];
  for (const language of ["typescript", "python"] as const) {
    const calls = (space: Space) => (): Promise<number> =>
      time(async () => assert.equal((await space.run(PROGRAMS[language], { language })).result, 1000));
    lines.push(
      await sideBySide({
        work: `One of 1,000 calls that pass a secret, with a policy and history (${language})`,
        ours: calls(guarded),
        reference: calls(plain),
        referenceName: "no policy or secrets",
        factor: 1.2,
        rounds: 45,
        unit: "µs",
      }),
    );
  }
  return lines;
}

export const comparison: Comparison = { name: "gate", measure };
