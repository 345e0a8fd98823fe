// The mode that needs no tool calling: the model writes operations and reads events, as plain text.
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import type { Operation, SpaceEvent } from "../protocol/operations.ts";
import type { Run } from "../protocol/run.ts";
import { type Action, failure, shellEvent } from "../spaces/api/apply.ts";
import { readOperations } from "../spaces/api/operations-text.ts";
import type { Space } from "../spaces/interface.ts";
import { countShown } from "../toolkit/toolkit.ts";
import { eventsIn, fitEvent } from "./set-aside.ts";
import { traceTool } from "./spans.ts";
import { ifWaiting, type Mode, type Result, reasonToStop, type Turn } from "./turn.ts";

type Outcome = { event: SpaceEvent; run?: Run };

const INSTRUCTIONS = `You use this sandbox through a protocol. Every reply of yours is one JSON list of operations, and nothing else:
{"type":"message","content":"text for the user"}
{"type":"createFile","path":"...","content":"..."}
{"type":"readFile","path":"..."}
{"type":"editFile","path":"...","edits":[{"oldText":"occurs exactly once","newText":"..."}]}
{"type":"deleteFile","path":"..."}
{"type":"shell","command":"bash command","timeout":30000} (timeout is optional, in milliseconds)
They run in order, and you get a JSON list of their events. Never write events yourself. The user's words come as {"type":"userMessage","content":"..."}.
A list with only messages ends your turn, and is your answer. Example: [{"type":"createFile","path":"a.py","content":"print(6 * 7)"},{"type":"shell","command":"python3 a.py"}] and, once you have the events, [{"type":"message","content":"It is 42."}]

To run code, create a file and run it with python3 or bun. Run that way, a program keeps no variables and shows only what it prints, as text. The tools are functions in it, and also the command: tool NAME 'JSON'`;

const eventsMessage = (events: SpaceEvent[]) => ({ role: "user" as const, content: JSON.stringify(events) });

const hasFailed = (event: SpaceEvent): boolean => "success" in event && !event.success;

/** Words that are no attempt at operations. They are the answer, unless the model has yet to try the protocol. */
function isAnswer(text: string, turn: Turn): boolean {
  if (!text.trim() || /^\s*(?:```\w*\s*)?[[{]\s*[{"\]]|["']type["']\s*:/.test(text)) return false;
  return turn.steps > 1 || turn.choice.type === "none" || turn.items.some(({ type }) => type === "tool-result");
}

export function protocolMode(space: Space): Mode {
  async function perform(actions: Action[], turn: Turn): Promise<Outcome[]> {
    const runs: Run[] = [];
    const refuse = (reason: string): SpaceEvent[] => actions.map((action) => failure(action, reason));
    const reason = reasonToStop(turn, undefined);
    const options = { signal: turn.listeners.signal, onRun: (run: Run) => void runs.push(run) };
    const events = reason
      ? refuse(reason)
      : await space.apply(actions, options).catch((error) => refuse(messageOf(error)));
    // A command that was refused or skipped has an event and no run.
    return events.map((event) =>
      runs[0] && isDeepStrictEqual(event, shellEvent(runs[0])) ? { event, run: runs.shift() } : { event },
    );
  }

  async function record(turn: Turn, id: string, { event: whole, run }: Outcome): Promise<SpaceEvent> {
    // An approval's input is for a person, and has its personal data in the clear.
    const event = await fitEvent(space, whole.type === "shell" ? { ...whole, approvals: undefined } : whole);
    const isError = hasFailed(event);
    const text = JSON.stringify(event);
    await countShown(space, text, { runId: run?.id });
    turn.add({ type: "tool-result", id, name: event.type, text, isError, images: [], run });
    return event;
  }

  /** Messages are for the user and never reach the space, so that no policy can keep a model from answering. */
  async function performAll(operations: Operation[], turn: Turn): Promise<Result[]> {
    const [actions, batch]: [Action[], string] = [[], newId("call")];
    for (const operation of operations) {
      if (operation.type === "message") turn.add({ type: "text", text: operation.content });
      else {
        const { type: name, ...input } = operation;
        turn.add({ type: "tool-call", id: `${batch}-${actions.length}`, name, input });
        actions.push(operation);
      }
    }
    if (actions.length === 0) return [];
    const outcomes = await traceTool(
      ["apply", batch],
      () => perform(actions, turn),
      (all) => ({
        isError: all.some(({ event }) => hasFailed(event)),
        run: all.findLast(({ run }) => run)?.run,
      }),
    );
    const events: SpaceEvent[] = [];
    for (const [at, outcome] of outcomes.entries()) events.push(await record(turn, `${batch}-${at}`, outcome));
    return [{ message: eventsMessage(events), waiting: outcomes.map(({ run }) => run).find(ifWaiting) }];
  }

  return {
    instructions: `${space.toolkit().briefing.pythonInstructions}\n\n${INSTRUCTIONS}`,

    opening: (content, files) => eventsMessage([...files, { type: "userMessage", content }]),

    async act({ text, finishReason }, turn) {
      let operations: Operation[];
      try {
        operations = readOperations(text);
        if (operations.length === 0) throw new Error("The list is empty.");
      } catch (error) {
        if (!isAnswer(text, turn)) {
          const cause = `${finishReason === "length" ? "It reached the length limit. " : ""}${messageOf(error)}`;
          turn.faults.push(cause);
          const content = `Your reply could not be used. ${cause} Reply with one JSON list of operations; to answer, [{"type":"message","content":"..."}].`;
          return [{ message: eventsMessage([{ type: "userMessage", content }]) }];
        }
        operations = [{ type: "message", content: text.trim() }];
      }
      turn.faults = [];
      return performAll(operations, turn);
    },

    async resume(message, runId, decisions, turn) {
      const work = (): Promise<Run> => space.resume(runId, decisions, { signal: turn.listeners.signal });
      const run = await traceTool(["apply", runId], work, (run) => ({ isError: run.status !== "completed", run }));
      turn.announce({ type: "tool-call", id: runId, name: "shell", input: { resumed: runId } });
      const event = await record(turn, runId, { event: shellEvent(run), run });
      const events = eventsIn(String(message.content))?.map((old) => ("id" in old && old.id === runId ? event : old));
      return { message: eventsMessage(events ?? [event]), waiting: ifWaiting(run) };
    },
  };
}
