import { useEffect, useRef, useState } from "preact/hooks";
import { follow } from "../../client/follow.ts";
import type { SpaceEvent } from "../../protocol/operations.ts";
import type { SpaceInfo } from "../../protocol/queries.ts";
import type { Run } from "../../protocol/run.ts";
import { api, get, type Paged, pathOf, post } from "../api.ts";
import { LANGUAGE_NAMES } from "../format.ts";
import { useAction, useKept, useLoad } from "../hooks.ts";
import { Code, Editor } from "../parts/code.tsx";
import { Icon } from "../parts/icon.tsx";
import { Card, Choice, Empty, Loaded, Page, Problem, Status } from "../parts/layout.tsx";
import { RunReport, useRun } from "../parts/run-report.tsx";
import { nameOf } from "../parts/space-name.tsx";
import { label, PART_LENGTH, readable } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { type Mode, SAMPLES } from "../samples.ts";

const MODES = { ...LANGUAGE_NAMES, operations: "Operations" } as Record<Mode, string>;
const NEW_SPACE = { metadata: { from: "playground" }, expiresAfter: 24 * 3_600_000 };

/** A list of operations has `events`, and a run too if one of its commands waits. */
type Outcome = { spaceId: string; runId?: string | undefined; events?: string };

async function carryOut(
  spaceId: string,
  mode: Mode,
  code: string,
  signal: AbortSignal,
  print: (text: string) => void,
): Promise<Outcome> {
  const space = api(pathOf("spaces", spaceId));
  const onEvent = (event: string, data: Run & { text: string }): void => {
    if (event === "stdout" || event === "stderr") print(data.text);
    if (event === "shell") print(data.stdout + data.stderr);
  };
  if (mode !== "operations") {
    const run = await follow<Run>(space, { path: "/runs", json: { code, language: mode }, signal, onEvent });
    return { spaceId, runId: run.id };
  }
  const events = await follow<SpaceEvent[]>(space, {
    path: "/operations",
    json: { operations: code },
    signal,
    onEvent,
  });
  const [runId] = events.flatMap((event) => (event.type === "shell" && event.id) || []);
  return {
    spaceId,
    runId,
    events: JSON.stringify(events, (name, value) => (name === "approvals" ? undefined : value), 2),
  };
}

function Report({ spaceId, runId }: { spaceId: string; runId: string }) {
  return <Loaded load={useRun(spaceId, runId)}>{(run) => <RunReport spaceId={spaceId} run={run} />}</Loaded>;
}

function Streamed({ text }: { text: string }) {
  const box = useRef<HTMLPreElement>(null);
  useEffect(() => box.current?.scrollTo(0, box.current.scrollHeight), [text]);
  return (
    <Card title="Output" note={<Status of="running" />}>
      <div class="stream">
        <pre ref={box}>{readable(text)}</pre>
      </div>
    </Card>
  );
}

function SpaceChoice({ value, onChange }: { value: string; onChange(id: string): void }) {
  const { value: recent } = useLoad(() => get<Paged<SpaceInfo>>("/spaces", { order: "desc", limit: 50 }), [value]);
  const names = new Map((recent?.items ?? []).map((space) => [space.id, `${nameOf(space)} (${space.id.slice(-4)})`]));
  if (value && !names.has(value)) names.set(value, label(value));
  return (
    <select aria-label="Space" value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      <option value="">A new space, kept for a day</option>
      {[...names].map(([id, name]) => (
        <option key={id} value={id}>
          {name}
        </option>
      ))}
    </select>
  );
}

export function Playground({ given }: { given: string | undefined }) {
  const [spaceId, setSpace] = useKept("space", "");
  const [kept, setMode] = useKept("mode", "typescript");
  const mode = kept as Mode;
  const [code, setCode] = useKept(`code-${mode}`, SAMPLES[mode]);
  const [printed, setPrinted] = useState("");
  const [outcome, setOutcome] = useState<Outcome>();
  const stop = useRef<AbortController>();
  const { act, error, isBusy } = useAction();
  useEffect(() => {
    if (!given) return;
    setSpace(given);
    location.replace(linkTo("playground"));
  }, [given]);

  async function run(): Promise<void> {
    stop.current = new AbortController();
    setPrinted("");
    setOutcome(undefined);
    const id = spaceId || (await post<SpaceInfo>("/spaces", NEW_SPACE)).id;
    setSpace(id);
    const print = (text: string): void => setPrinted((before) => (before + text).slice(-PART_LENGTH));
    try {
      setOutcome(await carryOut(id, mode, code, stop.current.signal, print));
    } catch (error) {
      if (Object(error).code !== "space_not_found") throw error;
      setSpace("");
      throw new Error("That space is gone, so nothing ran. Run again to use a new one.");
    }
  }
  function submit(event: Event): void {
    event.preventDefault();
    void act(run);
  }
  const actions = (
    <>
      {spaceId && <a href={linkTo("spaces", spaceId)}>Its runs and files</a>}
      <SpaceChoice value={spaceId} onChange={setSpace} />
    </>
  );
  return (
    <Page title="Playground" about="Run code as an agent would, with the same tools and policy." actions={actions}>
      <div class="halves">
        <form
          class="card"
          onSubmit={submit}
          onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event)}
        >
          <header>
            <Choice label="Language" options={MODES} value={mode} onChange={setMode} />
          </header>
          <Editor code={code} language={mode === "operations" ? "json" : mode} onInput={setCode} />
          <footer class="row">
            <span class="note">
              <kbd>Ctrl</kbd> <kbd>Enter</kbd> runs it
            </span>
            {isBusy && (
              <button type="button" onClick={() => stop.current?.abort()}>
                Stop
              </button>
            )}
            <button type="submit" class="primary" aria-disabled={isBusy}>
              <Icon name="play" /> Run
            </button>
          </footer>
        </form>
        <div class="stack">
          <Problem error={error} />
          {isBusy && <Streamed text={printed} />}
          {outcome?.events && (
            <Card title="Events">
              <Code code={outcome.events} language="json" />
            </Card>
          )}
          {outcome?.runId && <Report key={outcome.runId} spaceId={outcome.spaceId} runId={outcome.runId} />}
          {!isBusy && !outcome && !error && (
            <Empty icon="playground" title="Output appears here">
              What the code prints, as it prints it. Then its result, plots and tool calls.
            </Empty>
          )}
        </div>
      </div>
    </Page>
  );
}
