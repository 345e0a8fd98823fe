import { useState } from "preact/hooks";
import type { SpaceInfo } from "../../protocol/queries.ts";
import { type Paged, post } from "../api.ts";
import { LIVE, useAction, usePages } from "../hooks.ts";
import { Card, Empty, Loaded, Page, Pager, Problem, Search, Status, Table, When } from "../parts/layout.tsx";
import { Labels, nameOf } from "../parts/space-name.tsx";
import { goTo, linkTo } from "../route.ts";

export function Spaces() {
  const [filter, setFilter] = useState("");
  const [, name, value = ""] = /^([^=]+)=(.+)$/.exec(filter.trim()) ?? [];
  const metadata = name && JSON.stringify({ [name.trim()]: value.trim() });
  const [load, turns] = usePages<Paged<SpaceInfo>>("/spaces", { order: "desc", limit: 50, metadata }, LIVE);
  const { act, error, isBusy } = useAction();
  const create = async (): Promise<void> => goTo("spaces", (await post<SpaceInfo>("/spaces")).id);
  const actions = (
    <>
      <Search label="Filter by name=value" value={filter} onInput={setFilter} />
      <button type="button" class="primary" aria-disabled={isBusy} onClick={() => act(create)}>
        New space
      </button>
    </>
  );
  const empty = metadata ? (
    <Empty icon="search" title="No space has this metadata">
      The name and the value must both match exactly.
    </Empty>
  ) : (
    <Empty icon="spaces" title="No spaces yet">
      A space appears here as soon as an agent makes one with this key. Or try the{" "}
      <a href={linkTo("playground")}>playground</a>.
    </Empty>
  );
  return (
    <Page title="Spaces" about="Newest first, and kept up to date." actions={actions}>
      <Problem error={error} />
      <Loaded load={load}>
        {({ items }) =>
          items.length === 0 && !turns.back ? (
            empty
          ) : (
            <Card>
              <Table
                columns={["Space", "State", "~Metadata", "~Id", "~>Created", "~>Expires"]}
                rows={items.map((space) => [
                  space.id,
                  <a key="name" class="entry" href={linkTo("spaces", space.id)}>
                    <span class="clip">{nameOf(space)}</span>
                  </a>,
                  <Status key="state" of={space.state} />,
                  <Labels key="labels" of={space} most={3} />,
                  <code key="code" class="note">
                    {space.id}
                  </code>,
                  <When key="created" time={space.createdAt} />,
                  space.expiresAt === null ? <span class="note">never</span> : <When time={space.expiresAt} />,
                ])}
              />
              <Pager turns={turns} />
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}
