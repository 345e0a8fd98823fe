// The changes in a remote folder.
import { deferred } from "../protocol/deadline.ts";
import { SpaceError } from "../protocol/errors.ts";
import { asWatch } from "../protocol/files.ts";
import type { FileEvent, FileWatch, WatchOptions } from "../spaces/api/file-watch.ts";
import { follow, isLost } from "./follow.ts";
import type { Api } from "./http.ts";

const MAX_UNREAD = 100_000;

export async function watchFolder(
  api: Api,
  path: string | undefined,
  { signal, ...options }: WatchOptions,
): Promise<FileWatch> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  const watching = deferred<void>();
  let unread: FileEvent[] = [];
  let changed = deferred<void>();
  let failure: unknown;
  let isOver = false;
  const leave = (): void => {
    signal?.removeEventListener("abort", leave);
    stop.abort();
    changed.resolve();
  };
  const onEvent = (event: string, change: FileEvent): void => {
    if (event === "watching") watching.resolve();
    else if (event === "change" && unread.length < MAX_UNREAD) unread.push(change);
    else {
      failure = new SpaceError(
        "file_failed",
        "The changes came faster than they were read. List the folder, and watch again.",
      );
      leave();
    }
    changed.resolve();
  };
  signal?.addEventListener("abort", leave);
  // A restart ends it, as sleep does.
  void follow(api, { path: "/fs/watch", json: { ...options, path }, signal: stop.signal, onEvent })
    .catch((error) => {
      watching.reject(error);
      if (!isLost(error)) failure ??= error;
    })
    .then(() => {
      isOver = true;
      signal?.removeEventListener("abort", leave);
      watching.resolve();
      changed.resolve();
    });
  await watching.promise;

  async function* read(): AsyncGenerator<FileEvent> {
    while (!stop.signal.aborted && !(isOver && unread.length === 0)) {
      if (unread.length === 0) await changed.promise;
      const batch = unread;
      [unread, changed] = [[], deferred()];
      for (const change of batch) if (!stop.signal.aborted) yield change;
    }
    if (failure) throw failure;
  }
  return asWatch(read(), leave);
}
