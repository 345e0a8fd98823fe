import { z } from "zod";

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
export const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

export const headerName = z.string().regex(HEADER_NAME, "is not a header's name");

/** The option `headers`. No message repeats a value, which may be a credential. */
export const headersSchema = z.record(
  headerName,
  z.string().trim().regex(HEADER_VALUE, "must be one line of Latin-1 text"),
);
