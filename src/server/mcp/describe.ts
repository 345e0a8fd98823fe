import { briefingOf, type SpaceOptions, settingsOf } from "../../spaces/settings.ts";
import { outline } from "../../toolkit/outline.ts";
import { createToolkit, type ToolkitSpace } from "../../toolkit/toolkit.ts";
import { Catalog } from "../../tools/catalog.ts";
import type { Description } from "./door.ts";

/** Claude Code cuts a description at 2,048 characters, of which that of `execute_code` itself takes a few. */
const ALWAYS_SHOWN = 1950;

/** What a space with these options would offer. It starts their sources, but no sandbox. */
export async function describe(options: SpaceOptions): Promise<Description> {
  const catalog = Catalog.of(options.tools).restrictedTo(options.policy?.tools);
  await catalog.load();
  // Only a call would use the space.
  const { tools, instructions } = createToolkit({} as ToolkitSpace, briefingOf(settingsOf(options), catalog));
  if (instructions.length <= ALWAYS_SHOWN) return { tools, instructions };
  // The start of the declarations must not pass for all of them.
  const identifiers = catalog.entries.flatMap(({ isBuiltIn, identifier }) => (isBuiltIn ? [] : [identifier]));
  const all = outline(identifiers, catalog.names.namespaces);
  return {
    tools,
    instructions: `If this text is cut short, search_tools gives each declaration.\n${all}\n\n${instructions}`,
  };
}
