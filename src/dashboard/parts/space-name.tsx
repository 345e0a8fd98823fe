// A space as a person knows it. Its id says nothing, so that comes second.
import type { SpaceInfo } from "../../protocol/queries.ts";
import { get, pathOf } from "../api.ts";
import { type Load, useLoad } from "../hooks.ts";
import { linkTo } from "../route.ts";
import { label } from "./text.tsx";

const MADE_AT = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" } as const;

export function nameOf({ metadata, createdAt }: SpaceInfo): string {
  const given = metadata.name?.trim() || Object.values(metadata).filter(Boolean).slice(0, 3).join(" · ").trim();
  return given ? label(given, 60) : `Space of ${new Date(createdAt).toLocaleString([], MADE_AT)}`;
}

export const useSpace = (id: string, every?: number): Load<SpaceInfo> =>
  useLoad(() => get<SpaceInfo>(pathOf("spaces", id)), [id], every);

export function SpaceLink({ id }: { id: string }) {
  const { value } = useSpace(id);
  return (
    <a class="clip" href={linkTo("spaces", id)} title={label(id)}>
      {value ? nameOf(value) : "Space"}
    </a>
  );
}

export function Labels({ of, most = Infinity }: { of: SpaceInfo; most?: number }) {
  const entries = Object.entries(of.metadata);
  return (
    <span class="tags">
      {entries.slice(0, most).map(([name, value]) => (
        <span key={name} class="tag clip">
          {label(name, 40)}=<b>{label(value, 80)}</b>
        </span>
      ))}
      {entries.length > most && <span class="tag">+{entries.length - most}</span>}
    </span>
  );
}
