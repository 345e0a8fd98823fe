import { type DeclarationLanguage, type SearchOptions, SpaceTools } from "../spaces/api/space-tools.ts";
import { Catalog } from "../tools/catalog.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";
import { writeGuestText } from "./terminal.ts";

type ToolsFlags = SpaceFlags & {
  detail?: SearchOptions["detail"];
  language?: DeclarationLanguage;
  limit?: number;
  builtIns?: boolean;
};

const firstLine = (text: string): string => text.trim().split("\n", 1)[0]?.slice(0, 160) ?? "";

/** It needs no sandbox, so it works where spaces cannot run. */
export async function tools(words: string[], flags: ToolsFlags): Promise<void> {
  const { detail = "description", language, builtIns, json } = flags;
  const query = words.join(" ");
  await withOptions(flags, async (options) => {
    const catalog = Catalog.of(options.tools).restrictedTo(options.policy?.tools);
    await catalog.load();
    const spaceTools = new SpaceTools(catalog);
    const limit = flags.limit ?? (query ? undefined : catalog.entries.length);
    const found = await spaceTools.search(query, { detail, language, builtIns, limit });

    let text: string;
    if (json) text = JSON.stringify(found);
    else if (detail === "full" && !query && !flags.limit) text = await spaceTools.declarations(language, { builtIns });
    else
      text = found
        .map((tool) =>
          typeof tool === "string"
            ? tool
            : "declaration" in tool
              ? `${tool.declaration}`
              : `${tool.name}  ${firstLine(tool.description)}`,
        )
        .join("\n");
    if (text) writeGuestText(process.stdout, `${text.trimEnd()}\n`);

    const { problems } = catalog;
    const hint = query
      ? "No tool matches. Try other words."
      : "There are no tools. Name some in agent-spaces.json, or with --tools.";
    for (const line of problems.length > 0 || found.length > 0 ? problems : [hint])
      writeGuestText(process.stderr, `${line}\n`);
    if (problems.length > 0) process.exitCode = 1;
  });
}
