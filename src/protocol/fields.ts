// Schemas of values that many options take.
import { z } from "zod";

export const withoutNul = z.string().regex(/^[^\0]*$/, "cannot hold a NUL character");
export const pathSchema = withoutNul.min(1).max(4096);
export const contentSchema = z.custom<string | Uint8Array>(
  (value) => typeof value === "string" || value instanceof Uint8Array,
  "expected text or a Uint8Array",
);
/** The longest delay that a timer takes. */
export const LONGEST_TIMER = 2 ** 31 - 1;
export const timeoutSchema = z.number().positive().max(LONGEST_TIMER);

export const functionSchema = <Type>(): z.ZodType<Type, Type> =>
  z.custom<Type>((value) => typeof value === "function", "expected a function");
