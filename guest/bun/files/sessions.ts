// What lasts from one request to the next of the same transfer number: an archive that is under way, or a watch.
import { SpaceError } from "../../../src/protocol/errors.ts";

type Session = { close(): void };

const sessions = new Map<number, Session>();

export function keep(transfer: number, session: Session): void {
  sessions.set(transfer, session);
}

export function recall<Kind extends Session>(transfer: number): Kind {
  const session = sessions.get(transfer);
  if (session) return session as Kind;
  throw new SpaceError(
    "file_failed",
    "The work was cut off, because the space slept or its file service was killed. Start it again.",
  );
}

export function forget(transfer: number): void {
  sessions.get(transfer)?.close();
  sessions.delete(transfer);
}
