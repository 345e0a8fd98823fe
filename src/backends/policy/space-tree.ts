// The files that a space will see, worked out on the host before it starts.
import { readdirSync, readlinkSync, type Stats } from "node:fs";
import { posix } from "node:path";
import { globMatcher } from "../../protocol/glob.ts";
import type { Program } from "../../protocol/steward.ts";
import { statsOf, tryOn } from "../file-stats.ts";
import type { Listing } from "../listing.ts";
import { isWithin } from "../paths.ts";

/** A folder that is shown at `target`. `source` is its real path on the host; one in an image, or of the space's own, in memory or on its disk, has a made-up one. */
export type View = {
  kind: "system" | "image" | "mount" | "memory";
  source: string;
  target: string;
  writable: boolean;
  listing?: Listing;
};

type Kind = "file" | "folder" | "link";

const MAX_LINKS = 40;

/** What a made-up source begins with, in a container's image. */
export const IN_IMAGE = "image:";

export const isOnHost = (view: View | undefined): boolean => view?.kind === "system" || view?.kind === "mount";

export const mountViews = (mounts: Pick<View, "source" | "target" | "writable">[], listings: Listing[]): View[] =>
  mounts.map(({ source, target, writable }, index) => ({
    kind: "mount",
    source,
    target,
    writable,
    listing: listings[index],
  }));

export const memoryView = (target: string): View => ({
  kind: "memory",
  source: `memory:${target}`,
  target,
  writable: true,
});

const kindOf = (entry: Pick<Stats, "isDirectory" | "isSymbolicLink">): Kind =>
  entry.isDirectory() ? "folder" : entry.isSymbolicLink() ? "link" : "file";

export class SpaceTree {
  /** Innermost first. */
  readonly views: View[];
  /** Those of its image. Without one they are the host's. */
  readonly programs: Program[] | undefined;
  readonly #links: ReadonlyMap<string, string>;
  /** What the space has that no host folder holds, by folder and name. */
  readonly #made = new Map<string, Map<string, Kind>>();
  /** Each pattern with `**` walks the same folders. */
  readonly #listed = new Map<string, Map<string, Kind>>();

  /** `links` are those that the backend makes, such as /bin. */
  constructor(views: View[], links: ReadonlyMap<string, string>, programs?: Program[]) {
    this.programs = programs;
    this.views = views.toSorted((a, b) => b.target.length - a.target.length);
    this.#links = links;
    for (const { kind, source, target } of views)
      this.add(target, kind === "system" && statsOf(source)?.isFile() ? "file" : "folder");
    for (const path of links.keys()) this.add(path, "link");
  }

  add(path: string, kind: Kind): void {
    if (path === "/") return;
    const folder = posix.dirname(path);
    if (!this.#made.has(folder)) this.add(folder, "folder");
    this.#listed.delete(folder);
    this.#made.set(folder, (this.#made.get(folder) ?? new Map()).set(posix.basename(path), kind));
  }

  viewOf(path: string): View | undefined {
    return this.views.find(({ target }) => isWithin(path, target));
  }

  sourceOf(path: string): string | undefined {
    const view = this.viewOf(path);
    return view && view.source + path.slice(view.target.length);
  }

  /** Every path at which the space sees a path of the host. */
  placesOf(source: string): string[] {
    return this.views
      .filter((view) => isWithin(source, view.source))
      .map((view) => view.target + source.slice(view.source.length))
      .filter((path) => this.sourceOf(path) === source);
  }

  statsOf(path: string): Stats | undefined {
    const source = this.#onHost(path);
    return source === undefined ? undefined : statsOf(source);
  }

  kindOf(path: string): Kind | undefined {
    const made = path === "/" ? "folder" : this.#made.get(posix.dirname(path))?.get(posix.basename(path));
    const stats = made ? undefined : this.statsOf(path);
    return stats ? kindOf(stats) : made;
  }

  /** Follows links as the space would, where an absolute one starts at its own root. `links` are those on the way. */
  resolve(given: string): { path: string; links: string[] } {
    const links: string[] = [];
    const ahead = given.split("/");
    let path = "/";
    for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
      const next = posix.resolve(path, name);
      if (this.kindOf(next) !== "link" || links.push(next) > MAX_LINKS) path = next;
      else {
        const target = this.#links.get(next) ?? readlinkSync(this.#onHost(next) ?? next);
        if (target.startsWith("/")) path = "/";
        ahead.unshift(...target.split("/"));
      }
    }
    return { path, links };
  }

  /** The paths that match, where `*` is any part of a name and `**` any folders. Without a `*`, the path itself. */
  expand(pattern: string): string[] {
    if (!pattern.includes("*")) return [pattern];
    const parts = pattern
      .replace(/(\/\*\*)+/g, "/**")
      .replace(/\/\*\*$/, "/**/*")
      .split("/");
    const found = new Set<string>();
    this.#match(found, "/", parts.filter(Boolean));
    return [...found];
  }

  /** As in a shell, `**` does not follow links. */
  #match(found: Set<string>, path: string, parts: string[], isReal = false): void {
    const [part, ...rest] = parts;
    if (part === undefined) {
      found.add(path);
      return;
    }
    const folder = isReal ? path : this.resolve(path).path;
    const matches = globMatcher([part]);
    if (part === "**") this.#match(found, folder, rest, true);
    for (const [name, kind] of this.#entries(folder)) {
      if (part === "**" ? kind === "folder" : matches(name))
        this.#match(found, `${folder === "/" ? "" : folder}/${name}`, part === "**" ? parts : rest, kind !== "link");
    }
  }

  #onHost(path: string): string | undefined {
    return isOnHost(this.viewOf(path)) ? this.sourceOf(path) : undefined;
  }

  #entries(folder: string): Map<string, Kind> {
    const known = this.#listed.get(folder);
    if (known) return known;
    const source = this.#onHost(folder);
    const entries =
      source === undefined
        ? []
        : (this.viewOf(folder)?.listing?.folders.get(source) ??
          tryOn(source, (path) => readdirSync(path, { withFileTypes: true })));
    const found = (entries ?? []).map((entry): [string, Kind] => [entry.name, kindOf(entry)]);
    const all = new Map([...found, ...(this.#made.get(folder) ?? [])]);
    this.#listed.set(folder, all);
    return all;
  }
}
