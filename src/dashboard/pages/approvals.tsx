import type { ComponentChildren } from "preact";
import type { Approval } from "../../protocol/approvals.ts";
import type { Paged } from "../api.ts";
import { LIVE, usePages } from "../hooks.ts";
import { Inbox, MOST_SHOWN } from "../parts/decisions.tsx";
import { Card, Empty, Loaded, Page, Pager, When } from "../parts/layout.tsx";
import { SpaceLink } from "../parts/space-name.tsx";
import { linkTo } from "../route.ts";
import { describeProgram, ProgramCode, useProgram } from "./run.tsx";

function WaitingRun({ spaceId, runId, children }: { spaceId: string; runId: string; children: ComponentChildren }) {
  const code = useProgram({ spaceId, runId });
  const note = (
    <>
      {code.value && <When time={code.value.startedAt} />}
      <a href={linkTo("spaces", spaceId, "runs", runId)}>Open the run</a>
    </>
  );
  return (
    <Card title={<SpaceLink id={spaceId} />} note={note}>
      <div class="waiting">
        <div class="stream">
          <h3>{code.value ? describeProgram(code.value) : "code"}</h3>
          {Object(code.error).code === "run_not_found" ? (
            <p class="none">A background process made this call. The run that started it is not known.</p>
          ) : (
            <Loaded load={code}>{(program) => <ProgramCode program={program} />}</Loaded>
          )}
        </div>
        <div>{children}</div>
      </div>
    </Card>
  );
}

export function Approvals() {
  const [load, turns] = usePages<Paged<Approval>>("/approvals", { limit: MOST_SHOWN }, LIVE);
  const empty = (
    <Empty icon="approvals" title={turns.back ? "No more calls wait" : "Nothing waits for you"}>
      A call to a tool with <code>needsApproval</code>, or to one in <code>policy.tools.ask</code>, pauses its run and
      appears here.
    </Empty>
  );
  return (
    <Page title="Approvals" about="Calls that wait for a decision, with exactly what each tool will get.">
      <Loaded load={load}>
        {({ items, cursor }) => (
          <Inbox
            key={cursor}
            approvals={items}
            empty={empty}
            around={({ spaceId, runId }, calls) => (
              <WaitingRun spaceId={spaceId} runId={runId}>
                {calls}
              </WaitingRun>
            )}
          />
        )}
      </Loaded>
      <Pager turns={turns} />
    </Page>
  );
}
