// Tools that a request adds stand beside the server's. None takes the place of one, or gets its secrets.
import type { SpaceOptions } from "../../spaces/settings.ts";
import { assignIdentifiers } from "../../tools/identifiers.ts";
import type { Tools } from "../../tools/tool.ts";
import type { OnExcess } from "./excess.ts";

/** In the server's secrets, `*` means the server's own tools. */
export function withOwnToolsOnly(options: SpaceOptions): SpaceOptions {
  const own = Object.keys(options.tools ?? {});
  const secrets = Object.entries(options.secrets ?? {}).map(([name, secret]) => [
    name,
    { ...secret, tools: secret.tools?.flatMap((glob) => (glob === "*" ? own : glob)) },
  ]);
  return options.secrets ? { ...options, secrets: Object.fromEntries(secrets) } : options;
}

/** Whether the glob could match the name, or any member that a source of that name may list one day. */
function mayMatch(glob: string, name: string): boolean {
  const [start = "", ...rest] = glob.split("*");
  return `${start}.`.startsWith(`${name}.`) || name.startsWith(rest.length > 0 ? start : `${start}.`);
}

const identifierOf = (name: string): string => assignIdentifiers([name], "global").get(name) as string;

/** `additions` are the tools that each option of the request adds. */
export function joinTools(
  server: SpaceOptions,
  additions: [option: string, tools: Tools][],
  onExcess: OnExcess,
): Tools {
  const own = Object.keys(server.tools ?? {});
  // A policy may name a tool by its identifier, which another tool could otherwise push aside.
  const taken = new Set([...own.map(identifierOf), ...assignIdentifiers(own, "global").values()]);
  const globs = Object.values(server.secrets ?? {}).flatMap(({ tools = [] }) => tools);
  const all = new Map(Object.entries(server.tools ?? {}));
  const added = assignIdentifiers(
    additions.flatMap(([, tools]) => Object.keys(tools)),
    "global",
  );
  for (const [option, tools] of additions) {
    for (const [name, tool] of Object.entries(tools)) {
      const forms = [name, identifierOf(name), added.get(name) as string];
      if (all.has(name) || forms.some((form) => taken.has(form)))
        onExcess(`${option}.${name}`, "needs another name, since the space has such a tool already");
      else if (globs.some((glob) => forms.some((form) => mayMatch(glob, form))))
        onExcess(
          `${option}.${name}`,
          "needs another name, since a secret of this server goes to tools that are named so",
        );
      else all.set(name, tool);
    }
  }
  return Object.fromEntries(all);
}
