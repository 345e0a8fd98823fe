// What a space's files do alike, in this process and on a server.
import { SpaceError } from "./errors.ts";

export const MAX_READ_BYTES = 256 * 1024 * 1024;

export const tooLargeToRead = (path: string): SpaceError =>
  new SpaceError(
    "file_too_large",
    `"${path}" is larger than ${MAX_READ_BYTES / 2 ** 20} MiB. Read it with files.readStream.`,
  );

/** A generator's own `return` would wait for the next event, and do nothing before the first. */
export function asWatch<Event>(events: AsyncGenerator<Event>, stop: () => void): AsyncIterableIterator<Event> {
  const watch: AsyncIterableIterator<Event> = {
    next: () => events.next(),
    return: () => {
      stop();
      return events.return(undefined);
    },
    [Symbol.asyncIterator]: () => watch,
  };
  return watch;
}
