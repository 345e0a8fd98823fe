import { useState } from "preact/hooks";
import type { Program } from "../../protocol/browse.ts";
import { api, type Paged, pathOf, post } from "../api.ts";
import { duration, LANGUAGE_NAMES } from "../format.ts";
import { LIVE, useAction, useLoad, usePages } from "../hooks.ts";
import { Code } from "../parts/code.tsx";
import { DeleteButton } from "../parts/delete-button.tsx";
import { Files } from "../parts/files.tsx";
import { Card, Choice, Empty, Loaded, Page, Pager, Problem, Status, Table, When } from "../parts/layout.tsx";
import { Labels, nameOf, useSpace } from "../parts/space-name.tsx";
import { label } from "../parts/text.tsx";
import { goTo, linkTo } from "../route.ts";
import { DECLARED_IN } from "./catalog.tsx";

const TABS = ["runs", "files", "tools"];

function Runs({ id }: { id: string }) {
  const [load, turns] = usePages<Paged<Program>>(pathOf("spaces", id, "runs"), { limit: 50 }, LIVE);
  return (
    <Loaded load={load}>
      {({ items }) =>
        items.length === 0 && !turns.back ? (
          <Empty icon="playground" title="Nothing has run here yet">
            Runs are listed as they begin. Start one in the <a href={linkTo("playground", id)}>playground</a>.
          </Empty>
        ) : (
          <Card>
            <Table
              columns={["Program", "Status", "~Language", "~>Took", "~>Started"]}
              rows={items.map((run) => [
                run.id,
                <a key="code" class="entry mono" href={linkTo("spaces", id, "runs", run.id)}>
                  <span class="clip">{label(run.code.trim().replace(/\s+/g, " ")) || "(empty)"}</span>
                </a>,
                <Status key="status" of={run.status} />,
                LANGUAGE_NAMES[run.language],
                duration(run.endedAt && run.endedAt - run.startedAt),
                <When key="started" time={run.startedAt} />,
              ])}
            />
            <Pager turns={turns} />
          </Card>
        )
      }
    </Loaded>
  );
}

/** With those that its client gave it, which the server's catalog lacks. */
function Tools({ id }: { id: string }) {
  const [language, setLanguage] = useState<keyof typeof DECLARED_IN>("typescript");
  const path = pathOf("spaces", id, "tools", "declarations");
  const load = useLoad(() => api().json<{ text: string }>("POST", path, { json: { language } }), [language]);
  return (
    <Card
      title="As its code sees them"
      note={<Choice label="Language" options={DECLARED_IN} value={language} onChange={setLanguage} />}
    >
      <Loaded load={load}>
        {({ text }) =>
          text.trim() ? <Code code={text} language={language} /> : <p class="none">It has only the built-in tools.</p>
        }
      </Loaded>
    </Card>
  );
}

export function SpacePage({ id, tab = "runs", path }: { id: string; tab: string | undefined; path: string[] }) {
  const load = useSpace(id, LIVE);
  const { act, error, isBusy } = useAction();
  const space = load.value;
  const wake = () => act(() => post(pathOf("spaces", id, "fs", "stat"), { path: "/workspace" }));
  function sleep(): void {
    if (!confirm("Put this space to sleep? Its processes end and its variables are lost. Its files stay.")) return;
    // Its files would be read again, which would wake it.
    goTo("spaces", id);
    void act(() => post(pathOf("spaces", id, "sleep")));
  }

  const about = space && (
    <div class="row">
      <Status of={space.state} />
      <span>
        Created <When time={space.createdAt} />
      </span>
      {space.expiresAt !== null && (
        <span>
          Expires <When time={space.expiresAt} />
        </span>
      )}
      <code>{space.id}</code>
      <Labels of={space} />
    </div>
  );
  const actions = (
    <>
      <a class="button" href={linkTo("playground", id)}>
        Run code
      </a>
      {space?.state === "awake" && (
        <button type="button" onClick={sleep}>
          Sleep
        </button>
      )}
      <DeleteButton
        section="spaces"
        name={id}
        act={act}
        question="Delete this space with its files? This cannot be undone."
      />
    </>
  );
  const files =
    space?.state === "awake" ? (
      <Files key={pathOf(...path)} spaceId={id} path={path} />
    ) : (
      <Empty icon="moon" title="This space is asleep">
        <p>Its files are kept. Only the space itself reads them, so it has to wake.</p>
        <button type="button" class="primary" aria-disabled={isBusy} onClick={wake}>
          Wake it
        </button>
      </Empty>
    );
  const isGone = Object(load.error).code === "space_not_found";
  return (
    <Page
      title={space ? nameOf(space) : "Space"}
      trail={<a href={linkTo("spaces")}>Spaces</a>}
      about={!isGone && about}
      actions={!isGone && actions}
    >
      <Problem error={error} />
      {isGone ? (
        <Empty icon="spaces" title="This space is not here">
          It was deleted, has expired, or belongs to another key.
        </Empty>
      ) : (
        <Loaded load={load}>
          {() => (
            <>
              <nav class="tabs" aria-label="Of this space">
                {TABS.map((name) => (
                  <a key={name} href={linkTo("spaces", id, name)} aria-current={name === tab && "page"}>
                    {name}
                  </a>
                ))}
              </nav>
              {tab === "files" ? files : tab === "tools" ? <Tools id={id} /> : <Runs id={id} />}
            </>
          )}
        </Loaded>
      )}
    </Page>
  );
}
