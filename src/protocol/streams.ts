// The headers and times on which a server and its client agree, so that a stream of events survives its connection.

/** On a request whose signal had aborted before it was sent. */
export const ABORTED_HEADER = "agent-spaces-aborted";

/** A server is never silent for longer on a stream or a poll. */
export const HEARTBEAT = 15_000;
