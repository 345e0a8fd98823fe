// The server's policy, narrowed by a request's. What restricts is joined, and what permits must lie within the server's.
import { inWorkspace, isWithin } from "../../backends/paths.ts";
import { globMatcher } from "../../protocol/glob.ts";
import { parseRule } from "../../protocol/host-rule.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import type { Mount } from "../../protocol/options.ts";
import type { Policy } from "../../protocol/policy.ts";
import type { OnExcess } from "./excess.ts";

/** Whether the first entry stands for all that the second does. In doubt it does not. */
type Covers = (wide: string, narrow: string) => boolean;

const isSame: Covers = (wide, narrow) => wide === narrow;

/** A `*` in the second is read as a letter, which only a `*` in the first can match. */
const coversTool: Covers = (wide, narrow) => globMatcher([wide, `${wide}.*`])(narrow);

/** A path may lead anywhere by `..` or a link, so it must be repeated exactly. */
const coversCommand: Covers = (wide, narrow) =>
  wide === narrow || (!`${wide}${narrow}`.includes("/") && globMatcher([wide])(narrow));

/** A port that is named carries any protocol, so `host` does not cover `host:443`. */
const coversHosts: Covers = (wideText, narrowText) => {
  const [wide, narrow] = [parseRule(wideText), parseRule(narrowText)];
  if (!wide || !narrow || wide.port !== narrow.port) return false;
  if (wide.host === narrow.host) return wide.below === narrow.below;
  if (wide.below) return narrow.host.endsWith(`.${wide.host}`);
  return wide.host === "localhost" && ["127.0.0.1", "[::1]"].includes(narrow.host);
};

const joined = (first?: string[], second?: string[]): string[] | undefined =>
  first && second ? [...first, ...second] : (first ?? second);

/** Matching a pattern holds the server's event loop, for seconds if it walks the whole system. */
function walksTheSystem(entry: string, mounts: Mount[]): boolean {
  const path = inWorkspace(entry);
  const own = [WORKSPACE, "/tmp", ...mounts.map(({ target }) => inWorkspace(target))];
  return /\*(?:\*|.*\/)/s.test(path) && !own.some((folder) => isWithin(path, folder));
}

export function narrowPolicy(server: Policy, asked: Policy, mounts: Mount[], onExcess: OnExcess): Policy {
  function within<Entry extends string>(
    option: string,
    most: Entry[] | undefined,
    wanted: Entry[] | undefined,
    covers: Covers,
  ) {
    if (!most || !wanted) return wanted ?? most;
    const kept = wanted.flatMap((entry) => {
      if (most.some((wide) => covers(wide, entry))) return [entry];
      onExcess(`policy.${option}`, `has ${JSON.stringify(entry)}, which this server does not allow`);
      return most.filter((narrow) => covers(entry, narrow));
    });
    return [...new Set(kept)];
  }

  function allowAndDeny(kind: "tools" | "commands", covers: Covers) {
    const denied = asked[kind]?.allow?.find((entry) => server[kind]?.deny?.some((wide) => covers(wide, entry)));
    if (denied) onExcess(`policy.${kind}.allow`, `has ${JSON.stringify(denied)}, which this server denies`);
    return {
      allow: within(`${kind}.allow`, server[kind]?.allow, asked[kind]?.allow, covers),
      deny: joined(server[kind]?.deny, asked[kind]?.deny),
    };
  }

  for (const kind of ["commands", "files"] as const) {
    for (const [list, entries = []] of Object.entries(asked[kind] ?? {})) {
      const wide = entries.find((entry) => walksTheSystem(entry, mounts));
      if (wide)
        onExcess(`policy.${kind}.${list}`, `has ${JSON.stringify(wide)}, which would search the server's system`);
    }
  }
  if (server.tools?.askDestructive && asked.tools?.askDestructive === false)
    onExcess("policy.tools.askDestructive", "is false, and this server asks");

  const { tools, commands, files, network } = { ...server, ...asked };
  return {
    tools: tools && {
      ...allowAndDeny("tools", coversTool),
      ask: joined(server.tools?.ask, asked.tools?.ask),
      askDestructive: server.tools?.askDestructive || asked.tools?.askDestructive,
    },
    commands: commands && allowAndDeny("commands", coversCommand),
    files: files && {
      readOnly: joined(server.files?.readOnly, asked.files?.readOnly),
      hidden: joined(server.files?.hidden, asked.files?.hidden),
      writable: within("files.writable", server.files?.writable ?? [], asked.files?.writable, isSame),
    },
    network: network && {
      allow: within("network.allow", server.network?.allow ?? [], asked.network?.allow, coversHosts),
    },
    operations: within("operations", server.operations, asked.operations, isSame),
  };
}
