// Calls that wait, each with its exact arguments. A decision names only calls that are on the page.
import { type ComponentChildren, Fragment } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Approval, Verdict } from "../../protocol/approvals.ts";
import { decide, get, type Paged, pathOf } from "../api.ts";
import { asJson } from "../format.ts";
import { LIVE, useAction, useLoad } from "../hooks.ts";
import { Code } from "./code.tsx";
import { Card, focusHeading, Loaded, Notice, Problem } from "./layout.tsx";
import { answerIn, QuestionFields } from "./question.tsx";
import { label, marked, PART_LENGTH, Text } from "./text.tsx";

export const MOST_SHOWN = 50;
/** Each token is an element, and a page has many calls. */
const MOST_HIGHLIGHTED = 1000;

function byRun(approvals: Approval[]): Approval[][] {
  const runs = new Map<string, Approval[]>();
  for (const one of approvals) {
    const key = one.spaceId + one.runId;
    runs.set(key, [...(runs.get(key) ?? []), one]);
  }
  return [...runs.values()];
}

/** A second click would land on whatever has moved into the place of the first. */
const ignoreRepeat = (event: MouseEvent): void => {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
};

type CallProps = {
  approval: Approval;
  isChosen: boolean;
  isBusy: boolean;
  onChoose(): void;
  onDecide(verdict: Verdict): void;
};

function WaitingCall({ approval: { id, tool, input, question }, isChosen, isBusy, onChoose, onDecide }: CallProps) {
  const json = useMemo(() => asJson(input), [id]);
  function approve(event: SubmitEvent): void {
    event.preventDefault();
    const content = question?.schema && answerIn(event.currentTarget as HTMLFormElement, question.schema);
    onDecide({ approved: true, content });
  }
  return (
    <form class="call" onSubmit={approve} aria-label={`Call to ${label(tool)}`}>
      <header class="row">
        <label class="check">
          {/* Outside the form, where Enter would approve. A question needs an answer of its own. */}
          <input type="checkbox" form="none" disabled={Boolean(question)} checked={isChosen} onChange={onChoose} />
          <code>{label(tool)}</code>
        </label>
        <div class="row" onClickCapture={ignoreRepeat}>
          <button type="button" aria-disabled={isBusy} onClick={() => onDecide({ approved: false })}>
            Deny
          </button>
          <button type="submit" class="primary" aria-disabled={isBusy}>
            {question ? "Answer" : "Approve"}
          </button>
        </div>
      </header>
      {json.length > PART_LENGTH && (
        <Notice>These arguments are long. Only one part of them is shown at a time.</Notice>
      )}
      {input === undefined && <p class="none">No arguments.</p>}
      {input !== undefined &&
        (json.length > MOST_HIGHLIGHTED ? (
          <Text text={json} name="arguments.json" show={marked} />
        ) : (
          <Code code={json} language="json" />
        ))}
      {question && <QuestionFields question={question} />}
    </form>
  );
}

type InboxProps = {
  approvals: Approval[];
  around(first: Approval, calls: ComponentChildren): ComponentChildren;
  empty?: ComponentChildren;
};

export function Inbox({ approvals, around, empty }: InboxProps) {
  const [chosenIds, setChosen] = useState<string[]>([]);
  const [reason, setReason] = useState("");
  const { act, error, isBusy } = useAction();
  // What arrives goes last, so that nothing moves under a pointer that is about to approve.
  const order = useRef<string[]>([]);
  const byId = new Map(approvals.map((one) => [one.id, one]));
  order.current = [...new Set([...order.current.filter((id) => byId.has(id)), ...byId.keys()])];
  const shown = order.current.map((id) => byId.get(id) as Approval);
  const plain = shown.filter(({ question }) => !question);
  const chosen = plain.filter(({ id }) => chosenIds.includes(id));

  async function settle(some: Approval[], given: Verdict): Promise<void> {
    if (some.length === 0 || isBusy) return;
    const verdict = given.approved || !reason ? given : { ...given, reason };
    const decideRun = (calls: Approval[]): Promise<void> => {
      const { spaceId, runId } = calls[0] as Approval;
      return decide(spaceId, runId, Object.fromEntries(calls.map(({ id }) => [id, verdict])));
    };
    focusHeading();
    await act(() => Promise.all(byRun(some).map(decideRun)));
    setReason("");
  }

  const toggle = (id: string): void =>
    setChosen(chosenIds.includes(id) ? chosenIds.filter((other) => other !== id) : [...chosenIds, id]);
  const isAll = plain.length > 0 && chosen.length === plain.length;
  const callsOf = (calls: Approval[]) =>
    calls.map((one) => (
      <WaitingCall
        key={one.id}
        approval={one}
        isBusy={isBusy}
        isChosen={chosen.includes(one)}
        onChoose={() => toggle(one.id)}
        onDecide={(verdict) => settle([one], verdict)}
      />
    ));
  return (
    <>
      <Problem error={error} />
      {shown.length === 0 ? (
        empty
      ) : (
        <div class="batch row">
          <label class="check">
            <input type="checkbox" checked={isAll} onChange={() => setChosen(isAll ? [] : plain.map(({ id }) => id))} />
            Select all
          </label>
          <input
            aria-label="Reason for a denial"
            placeholder="Reason for a denial (optional)"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <div class="row">
            <button
              type="button"
              aria-disabled={isBusy || chosen.length === 0}
              onClick={() => settle(chosen, { approved: false })}
            >
              Deny {chosen.length} selected
            </button>
            <button
              type="button"
              class="primary"
              aria-disabled={isBusy || chosen.length === 0}
              onClick={() => settle(chosen, { approved: true })}
            >
              Approve {chosen.length} selected
            </button>
          </div>
        </div>
      )}
      {byRun(shown).map((calls) => {
        const first = calls[0] as Approval;
        return <Fragment key={first.spaceId + first.runId}>{around(first, callsOf(calls))}</Fragment>;
      })}
    </>
  );
}

/** Not from the `Run`, whose approvals are for a model and have tokens for personal data. */
export function Decisions({ spaceId, runId }: { spaceId: string; runId: string }) {
  const load = useLoad(
    () => get<Paged<Approval>>(pathOf("spaces", spaceId, "approvals"), { limit: 1000 }),
    [spaceId],
    LIVE,
  );
  const waiting = load.value?.items.filter((one) => one.runId === runId) ?? [];
  const note = waiting.length > MOST_SHOWN && `The first ${MOST_SHOWN}. More follow once these are decided.`;
  const around = (_: Approval, calls: ComponentChildren) => (
    <Card title="Waiting for a decision" note={note}>
      {calls}
    </Card>
  );
  return <Loaded load={load}>{() => <Inbox approvals={waiting.slice(0, MOST_SHOWN)} around={around} />}</Loaded>;
}
