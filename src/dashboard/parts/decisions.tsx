// Calls that wait. A decision names only calls that are on the page, and the page does not change by itself.
import { type ComponentChildren, Fragment } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Approval, Verdict } from "../../protocol/approvals.ts";
import { decide, get, type Paged, pathOf } from "../api.ts";
import { asJson, plural } from "../format.ts";
import { LIVE, useAction, useLoad } from "../hooks.ts";
import { Card, focusHeading, Loaded, Problem } from "./layout.tsx";
import { PART_LENGTH } from "./text.tsx";
import { WaitingCall } from "./waiting-call.tsx";

export const MOST_SHOWN = 50;

function byRun(listed: Listed[]): Listed[][] {
  const runs = new Map<string, Listed[]>();
  for (const one of listed) {
    const key = one.approval.spaceId + one.approval.runId;
    runs.set(key, [...(runs.get(key) ?? []), one]);
  }
  return [...runs.values()];
}

type Listed = { approval: Approval; isSeen: boolean; verdict?: "approved" | "denied" };

/**
 * The calls on the page. One that goes keeps its place, and one that arrives waits to be asked for, so that a click
 * never lands on another call than the one that was read. The list is renewed once nothing in it could be aimed at.
 */
function useSteady(approvals: Approval[]) {
  const list = useRef(new Map<string, Listed>());
  const [, setTurn] = useState(0);
  const redraw = (): void => setTurn((turn) => turn + 1);
  const entryOf = (approval: Approval): Listed =>
    list.current.get(approval.id) ?? { approval, isSeen: asJson(approval.input).length <= PART_LENGTH };
  function renew(): void {
    list.current = new Map(approvals.map((one) => [one.id, entryOf(one)]));
  }
  const waiting = new Set(approvals.map(({ id }) => id));
  const fateOf = ({ approval, verdict }: Listed) =>
    waiting.has(approval.id) ? undefined : (verdict ?? "no longer listed");
  if (approvals.length === 0 || [...list.current.values()].every((one) => one.verdict && fateOf(one))) renew();
  return {
    fateOf,
    listed: [...list.current.values()],
    arrived: approvals.filter(({ id }) => !list.current.has(id)).length,
    note(entry: Listed, change: Partial<Listed>): void {
      Object.assign(entry, change);
      redraw();
    },
    showArrived(): void {
      renew();
      redraw();
      focusHeading();
    },
  };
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
  const { listed, arrived, fateOf, note, showArrived } = useSteady(approvals);
  const plain = listed.filter((one) => one.isSeen && !one.approval.question && !fateOf(one));
  const chosen = plain.filter(({ approval }) => chosenIds.includes(approval.id));

  async function settle(some: Listed[], given: Verdict): Promise<void> {
    if (some.length === 0 || isBusy || some.some(fateOf)) return;
    const verdict = given.approved || !reason ? given : { ...given, reason };
    async function decideRun(calls: Listed[]): Promise<void> {
      const { spaceId, runId } = (calls[0] as Listed).approval;
      await decide(spaceId, runId, Object.fromEntries(calls.map(({ approval }) => [approval.id, verdict])));
      for (const one of calls) note(one, { verdict: given.approved ? "approved" : "denied" });
    }
    focusHeading();
    await act(() => Promise.all(byRun(some).map(decideRun)));
    setReason("");
  }

  const toggle = (id: string): void =>
    setChosen(chosenIds.includes(id) ? chosenIds.filter((other) => other !== id) : [...chosenIds, id]);
  const isAll = plain.length > 0 && chosen.length === plain.length;
  const batchButton = (verb: string, approved: boolean) => (
    <button
      type="button"
      class={approved ? "primary" : undefined}
      aria-disabled={isBusy || chosen.length === 0}
      onClick={() => settle(chosen, { approved })}
    >
      {verb} {chosen.length} selected
    </button>
  );
  const callsOf = (calls: Listed[]) =>
    calls.map((one) => (
      <WaitingCall
        key={one.approval.id}
        approval={one.approval}
        fate={fateOf(one)}
        isBusy={isBusy}
        isChosen={chosen.includes(one)}
        isSeen={one.isSeen}
        onSeen={() => note(one, { isSeen: true })}
        onChoose={() => toggle(one.approval.id)}
        onDecide={(verdict) => settle([one], verdict)}
      />
    ));
  return (
    <>
      <Problem error={error} />
      {listed.length === 0 ? (
        empty
      ) : (
        <div class="batch row">
          <label class="check">
            <input
              type="checkbox"
              checked={isAll}
              onChange={() => setChosen(isAll ? [] : plain.map(({ approval }) => approval.id))}
            />
            Select all
          </label>
          <input
            aria-label="Reason for a denial"
            placeholder="Reason for a denial (optional)"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <div class="row">
            {batchButton("Deny", false)}
            {batchButton("Approve", true)}
          </div>
        </div>
      )}
      {byRun(listed).map((calls) => {
        const first = (calls[0] as Listed).approval;
        return <Fragment key={first.spaceId + first.runId}>{around(first, callsOf(calls))}</Fragment>;
      })}
      {arrived > 0 && (
        <button type="button" class="primary arrived" onClick={showArrived}>
          Show {plural(arrived, "new call")}
        </button>
      )}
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
