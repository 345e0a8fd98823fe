import type { Program } from "../../protocol/browse.ts";
import { get, pathOf, post } from "../api.ts";
import { LANGUAGE_NAMES, plural } from "../format.ts";
import { type Load, useAction, useLoad } from "../hooks.ts";
import { Code } from "../parts/code.tsx";
import { Card, Loaded, Notice, Page, Problem, When } from "../parts/layout.tsx";
import { RunReport, useRun } from "../parts/run-report.tsx";
import { SpaceLink } from "../parts/space-name.tsx";
import { label } from "../parts/text.tsx";
import { isOver } from "../parts/timeline.tsx";
import { linkTo } from "../route.ts";

type RunPlace = { spaceId: string; runId: string };

export const useProgram = ({ spaceId, runId }: RunPlace): Load<Program> =>
  useLoad(() => get<Program>(pathOf("spaces", spaceId, "runs", runId, "program")), [spaceId, runId]);

export const describeProgram = ({ language, code }: Program): string =>
  `${LANGUAGE_NAMES[language]} · ${plural(code.trimEnd().split("\n").length, "line")}`;

export const ProgramCode = ({ program, failedLine }: { program: Program; failedLine?: number | undefined }) => (
  <>
    {program.code.endsWith("…") && <Notice>The program was longer. Only its start is kept.</Notice>}
    <Code code={program.code} language={program.language} failedLine={failedLine} isNumbered />
  </>
);

export function RunPage({ spaceId, runId }: RunPlace) {
  const [load, code] = [useRun(spaceId, runId), useProgram({ spaceId, runId })];
  const { act, error } = useAction();
  const trail = (
    <>
      <a href={linkTo("spaces")}>Spaces</a> / <SpaceLink id={spaceId} />
    </>
  );
  const cancel = load.value && !isOver(load.value) && (
    <button
      type="button"
      class="danger"
      onClick={() => act(() => post(pathOf("spaces", spaceId, "runs", runId, "cancel")))}
    >
      Cancel the run
    </button>
  );
  const about = (
    <div class="row">
      {code.value && (
        <span>
          Started <When time={code.value.startedAt} />
        </span>
      )}
      <code>{label(runId)}</code>
    </div>
  );
  const title = code.value ? `${LANGUAGE_NAMES[code.value.language]} run` : "Run";
  return (
    <Page title={title} trail={trail} about={about} actions={cancel}>
      <Problem error={error} />
      <Loaded load={load}>
        {(run) => (
          <div class="halves">
            <Card title="Code" note={code.value && describeProgram(code.value)}>
              <Loaded load={code}>{(program) => <ProgramCode program={program} failedLine={run.error?.line} />}</Loaded>
            </Card>
            <div class="stack">
              <RunReport spaceId={spaceId} run={run} />
            </div>
          </div>
        )}
      </Loaded>
    </Page>
  );
}
