// Headers as they pass the gate: in their order and case, without those that concern one connection alone.
import type { IncomingMessage } from "node:http";

export type Header = [name: string, value: string];

const PER_CONNECTION = [
  ...["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"],
  ...["proxy-connection", "proxy-authorization", "proxy-authenticate"],
];

export const WEBSOCKET: Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

export const listIn = (value = ""): string[] => value.split(",").flatMap((item) => item.trim().toLowerCase() || []);

export const without = (headers: Header[], names: string[]): Header[] =>
  headers.filter(([name]) => !names.includes(name.toLowerCase()));

export function headersOf({ rawHeaders, headers }: Pick<IncomingMessage, "rawHeaders" | "headers">): Header[] {
  const pairs = rawHeaders.flatMap((name, at): Header[] => (at % 2 ? [] : [[name, rawHeaders[at + 1] ?? ""]]));
  // A body that lost its length would be read as a further request.
  const named = listIn(headers.connection).filter((name) => name !== "content-length");
  return without(pairs, [...PER_CONNECTION, ...named]);
}

export const wantsWebSocket = ({ headers }: IncomingMessage): boolean =>
  headers.upgrade?.toLowerCase() === "websocket" && listIn(headers.connection).includes("upgrade");

/** Node takes chunks apart, but leaves any other transfer coding on the body. */
export const hasOtherCoding = ({ headers }: IncomingMessage): boolean =>
  listIn(headers["transfer-encoding"]).some((coding) => coding !== "chunked" && coding !== "identity");
