import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { inspect } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { PersonalData } from "../build/gate/pii/personal-data.js";
import { parse } from "../build/protocol/parse.js";
import { piiSchema } from "../build/protocol/pii-options.js";

const create = (options = {}) => new PersonalData(parse(piiSchema, { mode: "output", ...options }, "pii"));
const hide = (text, options?) => create(options).hide(text);
const PEM = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "pkcs8", format: "pem" });
const pem = String(PEM).trim();
const filler = (length) => "a1B2c3D4".repeat(20).slice(0, length);

const PERSONAL = {
  EMAIL: ["ada@example.com", "o'neil+news@mail.example.co.uk", "zoë.müller@bücher.example", "ada%40example.com"],
  PHONE: [
    ...["+1 415 555 0132", "+14155550132", "(415) 555-0132", "415-555-0132", "415.555.0132", "1-800-555-0132 x12"],
    ...["+44 (0)20 7946 0958", "020 7946 0958", "06 39 98 12 34", "%2B14155550132", "+49 30 901820"],
    ...["+49 30/901820", "030 / 123 456 78", "415/555-0132"],
  ],
  CARD: ["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005", "6011111111111117"],
  IBAN: ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "nl91abna0417164300"],
  SSN: ["078-05-1120"],
  IP: ["203.0.113.7", "10.0.0.1", "2001:db8::8a2e:370:7334", "fe80::1", "2001:0db8:85a3:0000:0000:8a2e:0370:7334"],
  API_KEY: [
    ...[`sk-proj-${filler(48)}`, `ghp_${filler(36)}`, `sk_live_${filler(24)}`, `xoxb-12-${filler(24)}`],
    ...[`AKIA${filler(16).toUpperCase()}`, `AIza${filler(35)}`, `eyJ${filler(30)}.eyJ${filler(60)}.${filler(43)}`],
  ],
  PRIVATE_KEY: [pem, pem.replaceAll("\n", "\\n"), pem.replaceAll("\n", "\r\n")],
};
const SURROUNDINGS = [
  ...["§", "Write to §.", "(§)", "'§'", "b'§'", '{"a":"x\\n§\\ny"}', "\x1b[1;32m§\x1b[0m", "\\u001b[32m§\\u001b[0m"],
  ...["7,§,8", "<§>", "?to=§&x=1", "to%20§%20now", "\\u003c§\\u003e", "请联系§谢谢", "«§»", "a\t§\r\n", "Note:§"],
  ...["invalid: §", "account §", "your order.\n§"],
];
const ORDINARY = [
  "ba689abd-93c9-c6a7-d08b-5b5c04dd27f6",
  ...[
    "550e8400-e29b-41d4-a716-446655440000",
    "12345678-1234-5678-1234-567812345678",
    "d41d8cd98f00b204e9800998ecf8427e",
  ],
  ...["1700000000", "1700000000004", "1700000000000000004", "1541815603606036480", "card created 1700000000004"],
  ...[
    "order 4111111111111111",
    '{"id":4111111111111111}',
    "ORD-415-555-0132",
    "112-1234567-1234567",
    "4111111111111112",
  ],
  ...[
    "2024-03-15T10:20:30.123+01:00",
    "2024-03-15 10:20:30 +0100",
    "01-02-2024 10:20",
    "03/15/2024",
    "call on 2024-03-15",
  ],
  ...[
    "$1,234,567.89",
    "1 234 567,89 €",
    "+1234567.89",
    "0.4111111111111111",
    "4111111111111111.5",
    "+37.774929, -122.419416",
  ],
  ...["1.2.3", "v1.2.3.4", "Chrome/120.0.0.0", "version 1.2.3.4", "numpy==1.2.3.4", "1.3.6.1.4.1", "10.0.19041.1"],
  ...["pkg@1.2.3", "@scope/pkg@1.2.3-rc.final", "icon@2x.png", "git@github.com:a/b.git", "std::vector", "dead::beef"],
  ...[
    "x[2000::2]",
    "00:1a:2b:3c:4d:5e",
    "100 250 300 4000 500",
    "01 02 03 04 05 06 07 08",
    "main.ts:120:15",
    "02134-1234",
  ],
  ...["run_4111111111111111", "placeholder_KEY_4111111111111111", "api_key=placeholder_KEY_0123456789abcdef"],
  ...[
    "http://127.0.0.1:3000",
    "0.0.0.0",
    "DE89370400440532013001",
    "sk-learn-compatible-estimators",
    "call took 1234567 ns",
  ],
  ...["^1.2.3.4", "libssl.so.1.1.1.4", "iPhone 1299000", "Headphones 1234567", "mobile_users: 1234567"],
  ...["token = base64.urlsafe_b64encode(raw)", "secret = self.oauth2_client.secret", "MobileNet weights: 3504872"],
  ...[`nextPageToken: ${filler(32)}`, '{"orderNumber":"415-555-0132"}'],
];

describe("detection", () => {
  const cases = Object.entries(PERSONAL).flatMap(([kind, values]) => values.map((value) => [kind, value]));
  test.each(cases)("%s %j is hidden whole, whatever is around it", (kind, value) => {
    const hidden = SURROUNDINGS.map((around) => hide(around.replace("§", value)));
    expect(hidden).toEqual(SURROUNDINGS.map((around) => around.replace("§", `[${kind}_1]`)));
  });

  test.each(cases)("%s %j is hidden in a record, and after a time", (kind, value) => {
    const [hidden] = create()
      .hideValue([{ [value]: 1 }, { a: value, [value]: 2 }])
      .slice(1);
    expect(hidden).toEqual({ a: `[${kind}_1]`, [`[${kind}_1]`]: 2 });
    expect(hide(`10:20 ${value}`)).toBe(`10:20 [${kind}_1]`);
  });

  test("ordinary ids, times, prices and versions stay", () => {
    expect(ORDINARY.map((text) => hide(text))).toEqual(ORDINARY);
    expect(create().hideValue(ORDINARY)).toEqual(ORDINARY);
  });

  test.each([
    ["Phone:\n", "4155550132", "PHONE"],
    ["{ phone2: \x1b[32m'", "4155550132", "PHONE"],
    ["call me on ", "55 501 320", "PHONE"],
    ['{"ssn":"', "078051120", "SSN"],
    ["customerSsn: ", "078051120", "SSN"],
    ["userMobile: ", "4155550132", "PHONE"],
    ["contactNumber: ", "4155550132", "PHONE"],
    ["JIRA_TOKEN=", filler(32), "API_KEY"],
    ["api_key   =   ", filler(32), "API_KEY"],
    ["'apiKey' => '", filler(32), "API_KEY"],
    ["Authorization: Basic ", filler(32), "API_KEY"],
    ["debit card ", "501800000009", "CARD"],
    ["X-Api-Key: ", filler(32), "API_KEY"],
    ["Authorization: Bearer ", filler(32), "API_KEY"],
  ])("after %j, %s counts", (label, value, kind) => {
    expect([hide(label + value), hide(value)]).toEqual([`${label}[${kind}_1]`, value]);
  });

  test("a private key without its end is hidden as far as it goes", () => {
    expect(hide(`${pem.split("\n").slice(0, 3).join("\n")}\nand so on`)).toBe("[PRIVATE_KEY_1]\nand so on");
  });
});

describe("tokens", () => {
  test("equal values share one, each use is counted, and `accept` chooses what comes back", () => {
    const [data, tally] = [create(), {}];
    const hidden = data.hide("a@example.com b@example.com a@example.com 10.0.0.1", tally);
    expect([hidden, tally]).toEqual(["[EMAIL_1] [EMAIL_2] [EMAIL_1] [IP_1]", { EMAIL: 3, IP: 1 }]);
    expect(data.reveal(hidden, (value) => value.startsWith("b"))).toBe("[EMAIL_1] b@example.com [EMAIL_1] [IP_1]");
  });

  test("what only looks like a token never gets a meaning", () => {
    const data = create();
    expect(data.hide("a@example.com [EMAIL_1]")).toBe("[EMAIL_2] [EMAIL_1]");
    expect(data.reveal("[EMAIL_2] [EMAIL_1]")).toBe("a@example.com [EMAIL_1]");
  });

  test("keys, numbers and bytes come back as they were", () => {
    const data = create();
    const bytes = (text) => new TextEncoder().encode(text);
    const binary = Uint8Array.of(255, 0);
    const value = { "a@example.com": [4111111111111111, "4111111111111111", 7], cell: 4155550132n, binary };
    const hidden = data.hideValue({ ...value, file: bytes("é a@example.com") });
    expect(hidden).toEqual({
      "[EMAIL_1]": ["[CARD_1]", "[CARD_2]", 7],
      cell: "[PHONE_1]",
      binary,
      file: bytes("é [EMAIL_1]"),
    });
    expect(data.revealValue(hidden)).toEqual({ ...value, file: bytes("é a@example.com") });
  });

  test("a full vault still hides, and refuses to hand on what it forgot", () => {
    const data = create();
    data.hide(Array.from({ length: 250_000 }, (_, n) => `u${n}@example.com`).join(" "));
    expect(data.hide("u0@example.com new@example.com")).toBe("[EMAIL_1] [EMAIL_0]");
    expect(data.revealValue(["[EMAIL_1]"])).toEqual(["u0@example.com"]);
    expect(() => data.revealValue(["[EMAIL_0]"])).toThrow(/cannot be restored/);
  });

  test("a value does not keep alive the text that it came from", () => {
    const program = `
      const { PersonalData } = await import("${new URL("../build/gate/pii/personal-data.js", import.meta.url)}");
      const data = new PersonalData("output");
      for (let n = 0; n < 50; n++) data.hide(" ".repeat(1e6) + "someone" + n + "@example.com");
      gc();
      console.log(process.memoryUsage().heapUsed, data.reveal("[EMAIL_50]"));`;
    const output = execFileSync(process.execPath, ["--expose-gc", "--input-type=module", "-e", program]);
    const [heap, last] = String(output).trim().split(" ");
    expect(last).toBe("someone49@example.com");
    expect(Number(heap)).toBeLessThan(30e6);
  });
});

describe("patterns", () => {
  test.each([
    [{ employeeId: /emp-\d+/iy }, "EMPLOYEE_ID"],
    [{ staff: "EMP-\\d+" }, "STAFF"],
    [["/emp-\\d+/i"], "CUSTOM"],
    [{ employé: "(?i)emp-\\d+" }, "EMPLOYE"],
    [{ 社員: "/\\p{Lu}+-\\d+/" }, "CUSTOM"],
    [[{ name: "staff", pattern: /\p{Lu}+-\d+/u }], "STAFF"],
  ])("%o", (patterns, kind) => {
    expect(hide("by EMP-12.", { patterns })).toBe(`by [${kind}_1].`);
    expect(create({ patterns }).hideValue({ by: ["EMP-12"] })).toEqual({ by: [`[${kind}_1]`] });
  });

  test("tokens and placeholders stay whole", () => {
    const text = "[EMAIL_12] placeholder_KEY_0123456789abcdef";
    expect(hide(`${text} 12`, { patterns: [/\d+/] })).toBe(`${text} [CUSTOM_1]`);
  });

  test("a text on which one backtracks is hidden whole", () => {
    const [data, text] = [create({ patterns: [/(a+)+b/] }), `${"a".repeat(60)} ab`];
    expect([data.hide(text), data.hideValue([text])]).toEqual(["[UNCHECKED_1]", ["[UNCHECKED_1]"]]);
    expect(data.reveal("[UNCHECKED_1]")).toBe(text);
  });

  test.each([
    ["strcit", /Did you mean "strict"/],
    [{ mode: "output", feilds: [] }, /Did you mean "fields"/],
    [{ mode: "output", patterns: { id: "(" } }, /patterns\.id: Invalid regular expression/],
    [{ mode: "output", patterns: [/\d*/] }, /patterns\[0\]: It matches the empty text/],
    [{ mode: "output", patterns: [{ name: "id", patern: "a" }] }, /Did you mean "pattern"/],
    [{ mode: "output", patterns: /a/ }, /patterns: Give a list/],
    [{ mode: "output", fields: ["-"] }, /fields\[0\]: A name needs/],
  ])("%o is refused", (options, message) => {
    expect(() => parse(piiSchema, options, "pii")).toThrow(message);
  });
});

describe("fields", () => {
  const fields = ["full_name", "salary", "address"];
  const person = { fullName: 'Zoë "Z" O\'Neil', SALARY: 51234, address: { lines: ["1 Elm Row"], zip: 90210 }, id: 7 };

  test("in a value", () => {
    const data = create({ fields });
    const hidden = data.hideValue(person);
    const address = { lines: ["[ADDRESS_1]"], zip: "[ADDRESS_2]" };
    expect(hidden).toEqual({ fullName: "[FULL_NAME_1]", SALARY: "[SALARY_1]", address, id: 7 });
    expect([data.hideValue(hidden), data.revealValue(hidden)]).toEqual([hidden, person]);
  });

  test.each([
    JSON.stringify(person),
    JSON.stringify(person, null, 2),
    JSON.stringify(JSON.stringify(person)),
    inspect(person, { colors: true }),
    "{'Full Name': \"Zoë O'Neil\", 'salary': Decimal('51234'), 'address': ('1 Elm Row', 90210), 'id': 7}",
    "Person(full_name='Zoë', salary=51234, address=Address(street='1 Elm Row'), id=7)",
    "full-name: Zoë O'Neil\nsalary: 51234\nid: 7",
  ])("in %j", (text) => {
    const data = create({ fields });
    const hidden = data.hide(`${text}\n"after" 8`);
    expect(hidden).not.toMatch(/Zo|Neil|51234|Elm|90210/);
    expect(hidden).toMatch(/id.{1,9}7.*\n"after" 8$/s);
    expect([data.hide(hidden), data.reveal(hidden)]).toEqual([hidden, `${text}\n"after" 8`]);
  });

  test("a path covers its last key", () => {
    const value = { users: [{ name: "Ada" }], text: "name: Bo" };
    const hidden = create({ fields: ["users[].name"] }).hideValue(value);
    expect(hidden).toEqual({ users: [{ name: "[NAME_1]" }], text: "name: [NAME_2]" });
  });

  test("other keys and empty values stay", () => {
    const text = '{"mac_address": "a", "salary": null, "address": ""}';
    expect(hide(text, { fields })).toBe(text);
  });

  test("learned values are hidden wherever they stand as whole words", () => {
    const data = create({ fields });
    const text = 'Zoë "Z" O\'Neil, Zo\\u00eb \\"Z\\" O\'Neil earns 51234 of 512345\\n1 Elm Row';
    expect(data.hide(text)).toBe(text);
    data.learn([person, ...Array.from({ length: 100_000 }, (_, n) => ({ fullName: `Person ${n}` }))]);
    expect(data.hide(text)).toBe("[FULL_NAME_1], [FULL_NAME_2] earns [SALARY_1] of 512345\\n[ADDRESS_1]");
    expect(data.hide("Person 99999, Person 100000")).toBe("[FULL_NAME_3], Person 100000");
    expect(data.revealValue(["[SALARY_1]"])).toEqual([51234]);
  });

  test("values are learned from JSON that is text, too", () => {
    const data = create({ fields });
    data.learn({ text: JSON.stringify(person) });
    expect(data.hide("at 1 Elm Row, 7")).toBe("at [ADDRESS_1], 7");
  });

  test("a long value is learned in pieces, and one past the bound without its text", () => {
    const data = create({ fields });
    const long = `${Array.from({ length: 90 }, (_, n) => `word${n}`).join(" ")} ${"x".repeat(300)}`;
    data.learn({ address: [long, ...Array.from({ length: 500_000 }, (_, n) => `A${n}x`), "Last Lane"] });
    expect(data.hide(long)).toMatch(/^(\[ADDRESS_\d+\] ?)+$/);
    expect(data.hide("at Last Lane")).toBe("at [FIELD_1]");
  });
});

describe("streams", () => {
  const options = { patterns: [/EMP-\d+/, /\d\dQ+/], fields: ["name"] };
  const fresh = () => {
    const data = create(options);
    data.learn({ name: ["Ada Byron", "李明"] });
    return data;
  };
  const words = [
    ...Object.values(PERSONAL).flat(),
    ...ORDINARY,
    "EMP-12QQ",
    "Ada Byron",
    "李明",
    "😀",
    "phone",
    "5550132",
  ];
  const marks = ['"name": "', "name: [", "]", '"', "-----BEGIN PRIVATE KEY-----", "x".repeat(3000)];
  const textOf = (parts, gaps) =>
    fc
      .array(fc.tuple(fc.constantFrom(...parts), fc.constantFrom(...gaps)), { maxLength: 60, size: "max" })
      .map((pairs) => pairs.flat().join(""));
  const anyText = textOf([...words, ...marks], ["", " ", "\n", "\r\n", ", ", "\\n", "-", ":"]);
  const longLine = textOf([...words, ...marks.slice(0, 4)], ["", " ", ", "]).map((text) =>
    text.replace(/[\r\n]/g, " ").repeat(25),
  );

  test.each([
    ["lines", anyText, 400],
    ["one long line", longLine, 100],
  ])("any split of %s gives the text of the whole, which can be restored", (_, texts, numRuns) => {
    const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 900 })), {
      minLength: 1,
    });
    const property = fc.property(texts, sizes, (text, lengths) => {
      const data = fresh();
      const stream = data.stream();
      let streamed = "";
      for (let [at, n] = [0, 0]; at < text.length; at += lengths[n++ % lengths.length]) {
        streamed += stream.push(text.slice(at, at + lengths[n % lengths.length]));
      }
      streamed += stream.end();
      expect(streamed).toBe(fresh().hide(text));
      expect(data.reveal(streamed)).toBe(text);
    });
    fc.assert(property, { seed: 4, numRuns });
  });

  test("a second pass changes nothing", () => {
    const property = fc.property(textOf(words, [", ", "\n", " and ", "\\n"]), (text) => {
      const data = fresh();
      const hidden = data.hide(text);
      expect(data.hide(hidden)).toBe(hidden);
    });
    fc.assert(property, { seed: 4, numRuns: 300 });
  });

  test("a finished line passes at once, and little of an endless one is kept back", () => {
    const stream = create().stream();
    expect(["to a@exam", "ple.com\n10%", "\r"].map(stream.push)).toEqual(["", "to [EMAIL_1]\n", "10%\r"]);
    expect(stream.push("-----BEGIN PRIVATE KEY-----\nis its first line\n")).toMatch(/line\n$/);
    let passed = 0;
    for (let n = 0; n < 100_000; n++) passed += stream.push("x").length;
    expect(passed).toBeGreaterThanOrEqual(100_000 - 12_288);
  });
});
