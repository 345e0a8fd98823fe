import { z } from "zod";
import { timeoutSchema } from "./fields.ts";

/** By name alone: a path or an address would have an installer read a mount, or fetch from elsewhere. */
const PYTHON = /^[a-z\d][\w.-]*(?:\[[\w.,\s-]+\])? ?(?:[<>=!~][\w.*+!<>=~, -]+)?$/i;
const NPM = /^(?:@[a-z\d][\w.-]*\/)?[a-z\d][\w.-]*(?:@(?!\.)[\w.*+^<>=~| -]+)?$/i;
const ARCHIVE = /\.(?:whl|zip|tgz|tbz|txz|tlz|tar(?:\.\w+)?)(?:\[.*)?$/i;

function names(form: RegExp, examples: string) {
  const name = z.string().superRefine((text, context) => {
    if (text.length <= 256 && form.test(text) && !ARCHIVE.test(text)) return;
    const problem = `${JSON.stringify(text.slice(0, 100))} is not a package's name.`;
    context.addIssue(`${problem} Write it as ${examples}, with no option, path or address.`);
  });
  return z.array(name).max(200).optional();
}

export const packagesSchema = z.strictObject({
  python: names(PYTHON, '"scipy" or "requests[socks]>=2,<3"'),
  npm: names(NPM, '"lodash" or "@scope/name@^2"'),
  timeout: timeoutSchema.optional(),
});

export type Packages = z.input<typeof packagesSchema>;

/** What guest/bun/install.ts reads from stdin. `options` are pip's, and `npmrc` is the text of that file. */
export type Installation =
  { kind: "python"; names: string[]; options: string[] } | { kind: "npm"; names: string[]; npmrc: string };
