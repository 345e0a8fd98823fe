// The host's end of a watch on a folder. Events wait in the guest until they are asked for, so a slow reader costs the host nothing.
import { z } from "zod";
import { asWatch } from "../../protocol/files.ts";
import { parse } from "../../protocol/parse.ts";
import { checkAnswer, type FileService } from "../guest/file-service.ts";

const optionsSchema = z.strictObject({
  recursive: z.boolean().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});
const eventSchema = z.object({
  type: z.enum(["create", "write", "remove", "rename", "chmod"]),
  name: z.string(),
  path: z.string(),
});
const eventsSchema = z.array(eventSchema);

export type WatchOptions = z.input<typeof optionsSchema>;

/** `name` starts at the watched folder, and `path` is absolute. A move is `rename` of the old name and `create` of the new. */
export type FileEvent = z.infer<typeof eventSchema>;

/** It ends when its loop is left, its signal aborts, its folder is removed, or the space sleeps or closes. */
export type FileWatch = AsyncIterableIterator<FileEvent>;

/** @internal */
export async function watchFolder(
  service: FileService,
  transfer: { path: string; transfer: number },
  options: WatchOptions,
): Promise<FileWatch> {
  const { recursive = false, signal } = parse(optionsSchema, options, "options");
  signal?.throwIfAborted();
  const request = { ...transfer, type: "watch", recursive } as const;
  const followed = await service.follow({ ...request, first: true });
  let isOver = false;
  const stop = (): void => {
    if (isOver) return;
    isOver = true;
    signal?.removeEventListener("abort", stop);
    followed.end();
    void service.abandon(transfer);
  };
  async function* read(): AsyncGenerator<FileEvent> {
    try {
      while (!isOver) {
        const answer = await followed.ask({ ...request, first: false });
        if (answer === undefined) return;
        for (const event of checkAnswer(eventsSchema, answer)) if (!isOver) yield event;
      }
    } finally {
      stop();
    }
  }
  signal?.addEventListener("abort", stop);
  if (signal?.aborted) stop();
  return asWatch(read(), stop);
}
