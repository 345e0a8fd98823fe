import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { bun } from "../machine.ts";
import { toolNames } from "../tools.ts";
import type { Sample, Start } from "../types.ts";

export const start: Start = async () => {
  const entry = join(import.meta.dirname, "../guests/codemode-worker.ts");
  const script = execFileSync(bun, ["build", entry, "--external", "cloudflare:workers"], { encoding: "utf8" });
  const miniflare = new Miniflare({
    ...convertV4MiniflareOptions({
      script,
      modules: true,
      compatibilityDate: "2025-06-01",
      workerLoaders: { LOADER: {} },
    }),
    // Otherwise it downloads sample request metadata.
    cf: false,
    telemetry: { enabled: false },
  });
  await miniflare.ready;

  const prelude = `const { ${toolNames.join(", ")} } = codemode;`;
  return {
    async run({ body, answer }) {
      const code = `async () => {\n${prelude}\n${body}\nreturn ${answer};\n}`;
      const response = await miniflare.dispatchFetch("http://localhost/", { method: "POST", body: code });
      if (!response.ok) throw new Error(await response.text());
      return (await response.json()) as Sample;
    },
    close: () => miniflare.dispose(),
  };
};
