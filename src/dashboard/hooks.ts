// How a page reads from the server, and acts on it.
import { useEffect, useState } from "preact/hooks";
import type { Query } from "../client/http.ts";
import { get, type Paged } from "./api.ts";

/** The last value stays while the next one loads, or fails to. */
export type Load<Value> = { value?: Value; error?: unknown };
export type Turns = { label: string; back?: (() => void) | undefined; on?: (() => void) | undefined };

export const LIVE = 2000;

/** Has all that is on the page read again. */
export const refresh = (): void => void dispatchEvent(new Event("refresh"));

/** Loads when `keys` change, and again after as many milliseconds as `every` says. */
export function useLoad<Value>(
  load: () => Promise<Value>,
  keys: unknown[],
  every?: number | ((value: Value | undefined) => number | undefined),
): Load<Value> {
  const [state, setState] = useState<Load<Value>>({});
  useEffect(() => {
    let timer: number | undefined;
    let turn = 0;
    async function again(): Promise<void> {
      clearTimeout(timer);
      const [mine, began] = [++turn, performance.now()];
      const outcome: Load<Value> = await load().then(
        (value) => ({ value }),
        (error) => ({ error }),
      );
      if (mine !== turn) return;
      setState(({ value }) => ({ value, ...outcome }));
      const pause = typeof every === "function" ? every(outcome.value) : every;
      // What is slow to read is read less often.
      if (pause !== undefined) wait(Math.max(pause, 5 * (performance.now() - began)));
    }
    function wait(time: number): void {
      timer = window.setTimeout(() => (document.hidden ? wait(500) : again()), time);
    }
    void again();
    addEventListener("refresh", again);
    return () => {
      turn++;
      clearTimeout(timer);
      removeEventListener("refresh", again);
    };
  }, keys);
  return state;
}

/** One page of a list of the REST API, with the cursor that gave it. Another query starts at the first. */
export function usePages<Page extends Paged<unknown>>(
  path: string,
  query: Query,
  every?: number,
): [Load<Page & { cursor: string | undefined }>, Turns] {
  const list = JSON.stringify([path, query]);
  const [place, setPlace] = useState({ list, cursors: [] as string[] });
  const cursors = place.list === list ? place.cursors : [];
  const cursor = cursors.at(-1);
  const load = useLoad(
    async () => ({ ...(await get<Page>(path, { ...query, cursor })), cursor }),
    [list, cursor],
    every,
  );
  const next = load.value?.next;
  const turnTo = (cursors: string[]) => () => setPlace({ list, cursors });
  const back = cursor === undefined ? undefined : turnTo(cursors.slice(0, -1));
  const on = next ? turnTo(next === cursor ? cursors : [...cursors, next]) : undefined;
  return [load, { label: `Page ${cursors.length + 1}`, back, on }];
}

/** One part of a long text or list, so that the page stays small whatever a guest makes. */
export function usePart<Whole extends string | unknown[]>(whole: Whole, size: number): [Whole, Turns] {
  const [wanted, setWanted] = useState(0);
  const last = Math.max(0, Math.ceil(whole.length / size) - 1);
  const at = Math.min(wanted, last);
  const back = at > 0 ? () => setWanted(at - 1) : undefined;
  const on = at < last ? () => setWanted(at + 1) : undefined;
  return [whole.slice(at * size, (at + 1) * size) as Whole, { label: `Part ${at + 1} of ${last + 1}`, back, on }];
}

export type Action = { isBusy: boolean; error?: unknown; act(work: () => Promise<unknown>): Promise<void> };

/** One piece of work at a time, with its failure kept for display. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "act">>({ isBusy: false });
  async function act(work: () => Promise<unknown>): Promise<void> {
    if (state.isBusy) return;
    setState({ isBusy: true });
    const error = await work().then(
      () => undefined,
      (error) => error,
    );
    setState({ isBusy: false, error });
    refresh();
  }
  return { ...state, act };
}

/** State that outlasts the page, until the tab is closed. */
export function useKept(name: string, initial: string): [string, (value: string) => void] {
  const [, setValue] = useState("");
  const keep = (value: string): void => {
    sessionStorage.setItem(name, value);
    setValue(value);
  };
  return [sessionStorage.getItem(name) ?? initial, keep];
}
