import { type GuestMessage, guestMessage } from "../../protocol/messages.ts";

const LEADING_ID = /^\{"id":(0|[1-9]\d{0,14}),/;

/** Checks the heads of one connection's frames. */
export class HeadReader {
  /** Calls in a loop differ only in their ids, and reading a head anew is a quarter of a quick call's cost. */
  #last: { rest: string; name: string; run: string | undefined } | undefined;

  /** Throws if it is no message. */
  read(head: string): GuestMessage {
    const id = LEADING_ID.exec(head);
    const rest = id && head.slice(id[0].length);
    const last = this.#last;
    if (id && rest === last?.rest) return { type: "call", id: Number(id[1]), name: last.name, run: last.run };
    // If the head names a second id, the first holds, as it does above.
    const { data: message } = guestMessage.safeParse(
      id ? { ...JSON.parse(head), id: Number(id[1]) } : JSON.parse(head),
    );
    if (!message) throw new Error("a frame's head is malformed");
    if (rest && message.type === "call" && !message.skill) this.#last = { rest, name: message.name, run: message.run };
    return message;
  }
}
