// One call that waits, with its exact arguments.
import { useMemo } from "preact/hooks";
import type { Approval, Verdict } from "../../protocol/approvals.ts";
import { asJson } from "../format.ts";
import { Code } from "./code.tsx";
import { Notice, Status } from "./layout.tsx";
import { answerIn, QuestionFields } from "./question.tsx";
import { label, marked, Text } from "./text.tsx";

/** Each token is an element, and a page has many calls. */
const MOST_HIGHLIGHTED = 1000;

/** A second click would land on whatever has taken the place of the first. */
const ignoreRepeat = (event: MouseEvent): void => {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
};

type CallProps = {
  approval: Approval;
  /** Once it no longer waits. */
  fate: string | undefined;
  isChosen: boolean;
  isBusy: boolean;
  /** All of its arguments have been shown. */
  isSeen: boolean;
  onSeen(): void;
  onChoose(): void;
  onDecide(verdict: Verdict): void;
};

export function WaitingCall({ approval, fate, isChosen, isBusy, isSeen, onSeen, onChoose, onDecide }: CallProps) {
  const { id, tool, input, question } = approval;
  const json = useMemo(() => asJson(input), [id]);
  function approve(event: SubmitEvent): void {
    event.preventDefault();
    const content = question?.schema && answerIn(event.currentTarget as HTMLFormElement, question.schema);
    if (isSeen) onDecide({ approved: true, content });
  }
  return (
    <form class={fate ? "call over" : "call"} onSubmit={approve} aria-label={`Call to ${label(tool)}`}>
      <header class="row">
        <label class="check">
          {/* Outside the form, where Enter would approve. A question needs an answer of its own. */}
          <input
            type="checkbox"
            form="none"
            disabled={Boolean(question || fate) || !isSeen}
            checked={isChosen}
            onChange={onChoose}
          />
          <code>{label(tool)}</code>
        </label>
        <div class="row" onClickCapture={ignoreRepeat}>
          <button type="button" aria-disabled={isBusy} onClick={() => onDecide({ approved: false })}>
            Deny
          </button>
          <button type="submit" class="primary" aria-disabled={isBusy || !isSeen}>
            {question ? "Answer" : "Approve"}
          </button>
          {fate && <Status of={fate} />}
        </div>
      </header>
      {!isSeen && <Notice>These arguments are long. To approve, go through all their parts or download them.</Notice>}
      {input === undefined ? (
        <p class="none">No arguments.</p>
      ) : json.length > MOST_HIGHLIGHTED ? (
        <Text text={json} name="arguments.json" show={marked} onSeen={onSeen} />
      ) : (
        <Code code={json} language="json" />
      )}
      {question && <QuestionFields question={question} />}
    </form>
  );
}
