// What came of a run, followed until it ends.
import { errorText, type Run } from "../../protocol/run.ts";
import { get, pathOf } from "../api.ts";
import { asJson, duration } from "../format.ts";
import { LIVE, type Load, useLoad } from "../hooks.ts";
import { Code } from "./code.tsx";
import { Decisions } from "./decisions.tsx";
import { Card, Notice, Status } from "./layout.tsx";
import { isDrawn, Outputs } from "./outputs.tsx";
import { Text } from "./text.tsx";
import { isOver, Timeline } from "./timeline.tsx";

export const useRun = (spaceId: string, runId: string): Load<Run> =>
  useLoad(
    () => get<Run>(pathOf("spaces", spaceId, "runs", runId)),
    [spaceId, runId],
    (run) => (!run ? 2 * LIVE : isOver(run) ? undefined : LIVE / 2),
  );

const Stream = ({ name, text, tone = "" }: { name: string; text: string; tone?: string }) =>
  text === "" ? null : (
    <div class={`stream ${tone}`}>
      <h3>{name}</h3>
      <Text text={text} name={`${name}.txt`} />
    </div>
  );

function Output({ run }: { run: Run }) {
  const { status, stdout, stderr, result, error, outputs, exitCode } = run;
  const hasResult = result !== undefined && !outputs.some((output) => output.isResult && isDrawn(output));
  const isSilent = !stdout && !stderr && !error && !hasResult && outputs.length === 0;
  const note = (
    <>
      {exitCode ? <span>exit code {exitCode}</span> : null}
      <span>{duration(run.duration)}</span>
      <Status of={status} />
    </>
  );
  return (
    <Card title="Output" note={note}>
      <Stream name="stdout" text={stdout} />
      <Stream name="stderr" text={stderr} />
      {error && <Stream name="error" text={errorText(error) || error.message} tone="bad" />}
      <Outputs outputs={outputs} />
      {hasResult && (
        <div class="stream">
          <h3>result</h3>
          {typeof result === "string" ? <Text text={result} /> : <Code code={asJson(result)} language="json" />}
        </div>
      )}
      {isSilent && <p class="none">{isOver(run) ? "It printed nothing, and has no result." : "Nothing so far."}</p>}
    </Card>
  );
}

export const RunReport = ({ spaceId, run }: { spaceId: string; run: Run }) => (
  <>
    {run.variablesLost && <Notice>The variables of earlier runs were lost. Files are kept.</Notice>}
    {run.ranFresh && <Notice>It ran without earlier variables, since a run that waits holds them.</Notice>}
    {run.status === "waiting" && <Decisions spaceId={spaceId} runId={run.id} />}
    <Output run={run} />
    {/* Made anew for each status, so that it reads the last events too. */}
    <Timeline key={run.status} spaceId={spaceId} run={run} />
  </>
);
