import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { PersonalData } from "../../src/gate/pii/personal-data.ts";
import { Secrets } from "../../src/gate/shield/secrets.ts";
import { npmRegistries, pipRegistries } from "../../src/spaces/guest/packages-registries.ts";
import { folder, PYTHON } from "../support.ts";

const SEEDED = { seed: 9, numRuns: 200 };
const PIECES = [
  ...["ada@example.com", "415-555-0132", "4155550132", "4111 1111 1111 1111", "10.0.0.1", "DE89370400440532013000"],
  ...["phone", "token", "name", "__proto__", "a1B2c3D4".repeat(4), "-----BEGIN PRIVATE KEY-----", " (home)"],
  ...[" ", "\n", "\\n", "%20", ":", '"', "[", "@", ".", "7", "é", "😀"],
];
const text = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 5 });

test("any value that is hidden can be restored, and is itself left as it was", () => {
  const leaves = [text, fc.constantFrom(4155550132, 4111111111111111n, 0.5, null, true, undefined)];
  const values = fc.anything({ key: text, values: leaves, withMap: true, withSet: true, maxDepth: 3 });
  const property = fc.property(values, fc.constantFrom([], ["name"]), (value, fields) => {
    const [data, before] = [new PersonalData({ mode: "output", fields }), fc.stringify(value)];
    const hidden = data.hideValue(value);
    expect(fc.stringify(value)).toBe(before);
    expect(fc.stringify(hidden)).not.toMatch(/"(?:ada@example.com|415-555-0132|10.0.0.1)"/);
    expect(fc.stringify(data.revealValue(hidden))).toBe(before);
  });
  fc.assert(property, SEEDED);
});

test("what is found in one of a value's texts does not depend on the others", () => {
  const data = new PersonalData("output");
  const property = fc.property(fc.array(fc.dictionary(text, text, { maxKeys: 1 })), (records) => {
    expect(data.hideValue(records)).toEqual(records.map((record) => data.hideValue(record)));
  });
  fc.assert(property, SEEDED);
  const many = Array.from({ length: 5000 }, (_, n) => `to u${n}@example.com`);
  expect(new PersonalData("output").hideValue(many)).toEqual(many.map((_, n) => `to [EMAIL_${n + 1}]`));
});

test("a secret is masked in each form that Python's library gives it", () => {
  const tail = fc.string({ unit: fc.constantFrom(..."aZ9/+= !'(*~&<\"\\%é") });
  const values = fc.sample(tail, { seed: 9, numRuns: 60 }).map((rest) => `canary${rest}x`);
  const program = `import base64, html, json, sys, urllib.parse as url
print(json.dumps([[url.quote(v), url.quote(v, safe=""), url.quote_plus(v), html.escape(v), json.dumps(v)[1:-1],
  base64.b64encode(v.encode()).decode(), base64.urlsafe_b64encode(v.encode()).decode()] for v in json.load(sys.stdin.buffer)]))`;
  const forms = JSON.parse(String(execFileSync(PYTHON, ["-c", program], { input: JSON.stringify(values) })));
  for (const [at, value] of values.entries()) {
    const { masking, env } = new Secrets({ KEY: { value } });
    expect(masking.in(forms[at]), value).toEqual(Array(7).fill(env.KEY));
  }
});

test("any pip.conf or .npmrc gives registries with their passwords concealed, or our error", () => {
  const path = `${folder()}/settings`;
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of Object.keys(process.env)) if (/^(?:pip_|npm_config_)/i.test(name)) vi.stubEnv(name, undefined);
  for (const name of ["PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"]) vi.stubEnv(name, path);
  const key = fc.constantFrom("index-url", "extra_index_url", "registry", "@a:registry", "  ", "#", "[other]");
  const address = fc.constantFrom("https://me:hunter2@r.test/a", "'https://hunter2@r.test'", "me:hunter2@r.test", "%");
  const line = fc.tuple(key, fc.constantFrom("=", " = ", ": ", ""), address, fc.constantFrom("\n", "\r\n"));
  const property = fc.property(fc.constantFrom("", "[global]\n"), fc.array(line, { maxLength: 4 }), (start, lines) => {
    writeFileSync(path, start + lines.flat().join(""));
    for (const read of [pipRegistries, npmRegistries]) {
      let shown;
      try {
        shown = JSON.stringify(read(() => "concealed"));
      } catch (error) {
        expect(error.code).toBe("invalid_config");
        shown = error.message;
      }
      expect(shown.replace(/(?<=_auth=)[\w+/]+/g, atob)).not.toContain("hunter2");
    }
  });
  fc.assert(property, SEEDED);
});
