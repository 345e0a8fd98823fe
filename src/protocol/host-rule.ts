import { z } from "zod";

/** `host`, `*.host` or `host:port`. */
export const hostRuleSchema = z.string().min(1);
