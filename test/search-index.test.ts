import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { LEXICON_PATH } from "../src/package-files.ts";
import { Lexicon } from "../src/tools/search/lexicon.ts";
import { SearchIndex } from "../src/tools/search/search-index.ts";

const CATALOG = {
  getTrainSchedule: "Today's departures from a station",
  "disk.read_file": "Give the text at a path",
  "disk.read_multiple_files": "Read files, file by file. Use it to read one file after another file",
  "backup.read_file": "Give the saved text at a path",
  "tracker.create_issue": "Report a problem",
  "tracker.get_issue": "Show a problem",
  parseHTMLTable: "Turn markup into rows",
  star: "Mark a GitHub repository",
  resize: "Scale an image",
  click: "Press the mouse button",
  menu: "Carte du café",
  tickets: "查询火车余票信息",
  forecast: "Прогноз погоды",
  is: "",
};

const toolsOf = (catalog) =>
  Object.entries(catalog).map(([identifier, description]) => ({
    identifier,
    description,
    get input() {
      throw new Error("Search read a schema.");
    },
  }));

function searcher(catalog) {
  const tools = toolsOf(catalog);
  const index = new SearchIndex(tools);
  return async (query, limit = 10, embed = undefined) =>
    (await index.search(query, limit, embed)).map((position) => tools[position].identifier);
}

const numbered = (count, describe, from = 0) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`tool${from + at}`, describe(from + at)]));

const search = searcher(CATALOG);

describe("by words", () => {
  test.each([
    ["a word of a camelCase name", "train", "getTrainSchedule"],
    ["a word after an acronym", "table", "parseHTMLTable"],
    ["a word of a snake_case name", "multiple", "disk.read_multiple_files"],
    ["kebab-case", "issue-create", "tracker.create_issue"],
    ["a namespace", "backup", "backup.read_file"],
    ["a stop word in a name", "issue get", "tracker.get_issue"],
    ["a brand in lower case", "github", "star"],
    ["another form of a word", "scaling", "resize"],
    ["the start of a word", "sched", "getTrainSchedule"],
    ["three letters", "dep", "getTrainSchedule"],
    ["the middle of a word", "posit", "star"],
    ["swapped letters", "trian", "getTrainSchedule"],
    ["a dropped letter", "shedule", "getTrainSchedule"],
    ["an added letter", "immage", "resize"],
    ["a changed letter", "klick", "click"],
    ["a related word", "picture", "resize"],
    ["a word without its accent", "CAFE", "menu"],
    ["Chinese", "我想买火车票", "tickets"],
    ["one Chinese character", "票", "tickets"],
    ["Russian in another case", "погода", "forecast"],
    ["a sentence", "Can you tell me when the next train departs?", "getTrainSchedule"],
  ])("finds a tool by %s", async (_, query, identifier) => {
    expect((await search(query))[0]).toBe(identifier);
  });

  test("an identifier, or its last part, ranks first", async () => {
    const named = searcher({ a: "x", read_file_file: "read file", "b.read_file": "", readFile: "", read_file: "" });
    expect(await named("read_file")).toEqual(["read_file", "b.read_file", "readFile", "read_file_file"]);
    expect((await named("readFile"))[0]).toBe("readFile");
    expect((await named(" b.read_file\n"))[0]).toBe("b.read_file");
  });

  test.each(["xyzzy", "zebra", "house", "what are the", "?!", "天气", "constructor __proto__"])(
    "%j finds nothing",
    async (query) => expect(await search(query)).toEqual([]),
  );

  test.each(["", " ", "*"])("%j lists the tools in order", async (query) => {
    expect(await search(query, Infinity)).toEqual(Object.keys(CATALOG));
    expect(await search(query, 2)).toEqual(Object.keys(CATALOG).slice(0, 2));
  });

  test("no tools, or no room, gives nothing", async () => {
    expect(await searcher({})("file")).toEqual([]);
    expect(await search("file", 0)).toEqual([]);
  });

  test("equals keep the catalog's order", async () => {
    expect(await searcher(numbered(50, () => "Send mail"))("mail", 3)).toEqual(["tool0", "tool1", "tool2"]);
  });

  test("a smaller limit gives the start of the same list, for any text", async () => {
    const word = fc.oneof(fc.constantFrom("read", "file", "mail", "火车"), fc.string({ unit: "binary", maxLength: 6 }));
    const text = fc.array(word, { maxLength: 5 }).map((words) => words.join(" "));
    const texts = fc.array(text, { maxLength: 40, size: "max" });
    const property = fc.asyncProperty(texts, text, fc.nat(6), async (descriptions, query, limit) => {
      const some = searcher(numbered(descriptions.length, (at) => descriptions[at]));
      const all = await some(query, Infinity);
      expect(new Set(all).size).toBe(all.length);
      expect(await some(query, limit)).toEqual(all.slice(0, limit));
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test("only the start of a huge query is read", async () => {
    const manyWords = Array.from({ length: 64 }, (_, number) => number).join(" ");
    expect(await search(`${manyWords} train`)).toEqual([]);
    expect(await search(`${"?".repeat(2000)} train`)).toEqual([]);
    expect(await search(`train ${"aB".repeat(10_000_000)}`)).toEqual(["getTrainSchedule"]);
  });

  test("a huge description is indexed to its end", async () => {
    const huge = searcher({ latin: `${"aB".repeat(200_000)} needle`, chinese: `${"字".repeat(400_000)}火车` });
    expect(await huge("needle")).toEqual(["latin"]);
    expect(await huge("火车")).toEqual(["chinese"]);
  });
});

describe("with an embedding function", () => {
  const TOPICS = [/train|火车|zug/i, /file|datei/i, /issue/i];

  /** A model that knows three topics, and whose texts all look somewhat alike, as real ones do. */
  function model() {
    const batches = [];
    const embed = async (texts) => {
      batches.push(texts);
      return texts.map((text) => Float32Array.from([2, ...TOPICS.map((topic) => Number(topic.test(text)))]));
    };
    return { embed, batches };
  }

  test("meaning finds what words cannot, and words still count", async () => {
    const { embed } = model();
    expect(await search("Zug")).toEqual([]);
    expect((await search("Zug", 2, embed)).sort()).toEqual(["getTrainSchedule", "tickets"]);
    expect((await search("Datei backup", 1, embed))[0]).toBe("backup.read_file");
    expect(await searcher({ getTrain: "" })("Zug", 5, embed)).toEqual(["getTrain"]);
  });

  test("one that never answers fails its search, and the next asks again", async () => {
    const embed = vi.fn(model().embed).mockReturnValueOnce(new Promise(() => {}));
    vi.useFakeTimers();
    const failed = expect(search("Zug", 2, embed)).rejects.toThrow("no answer in 60 s");
    await vi.advanceTimersByTimeAsync(60_000).finally(vi.useRealTimers);
    await failed;
    expect(await search("Zug", 2, embed)).toHaveLength(2);
  });

  test("an identifier ranks first whatever the model says", async () => {
    const contrary = (texts) => texts.map((text) => (text.startsWith("star:") ? [-1, 0] : [1, 0]));
    expect((await search("star", 3, contrary))[0]).toBe("star");
  });

  test("each text is embedded once, in batches, across searches and catalogs", async () => {
    const { embed, batches } = model();
    const [before, after] = [numbered(150, () => "old"), numbered(151, (at) => (at === 7 ? "new" : "old"))];
    const [first, second] = [searcher(before), searcher(after)];
    await Promise.all([first("a", 1, embed), first("b", 1, embed), second("c", 1, embed)]);
    const ofTools = batches.filter(([text]) => text.startsWith("tool"));
    expect(ofTools.map((batch) => batch.length)).toEqual([64, 64, 22, 2]);
    expect(ofTools.at(-1)).toEqual(["tool7: new", "tool150: old"]);

    const other = model();
    await first("a", 1, other.embed);
    expect(other.batches.flat()).toHaveLength(151);
  });

  test("the texts of catalogs long gone are forgotten", async () => {
    const { embed, batches } = model();
    const asksFor = async (from) => {
      batches.length = 0;
      await searcher(numbered(3000, () => "", from))("a", 1, embed);
      return batches.flat().length - 1;
    };
    for (const from of [0, 3000, 6000, 9000]) await asksFor(from);
    expect(await asksFor(6000)).toBe(0);
    expect(await asksFor(0)).toBe(3000);
  });

  test("a failure is reported, and the next search carries on from it", async () => {
    const { embed, batches } = model();
    let calls = 0;
    const flaky = (texts) => (++calls === 2 ? Promise.reject(new Error("quota")) : embed(texts));
    const many = searcher(numbered(100, (at) => (at === 99 ? "train" : "")));
    await expect(many("Zug", 1, flaky)).rejects.toMatchObject({
      code: "source_unavailable",
      message: expect.stringContaining("The embed function failed: quota"),
    });
    expect(await many("Zug", 1, flaky)).toEqual(["tool99"]);
    expect(batches.flat()).toHaveLength(101);
  });

  test.each([
    ["gave no array", () => ({ data: [] })],
    ["gave 1 vectors for 14 texts", () => [[1]]],
    ["gave vectors of 1 and of 2 numbers", (texts) => texts.map((_, at) => (at ? [1, 2] : [1]))],
    ["gave vectors of 2 and of 1 numbers", (texts) => texts.map(() => (texts.length > 1 ? [1, 2] : [1]))],
    ["no list of finite numbers", (texts) => texts.map(() => [Number.NaN])],
    ["no list of finite numbers", (texts) => texts.map(() => ({ embedding: [1] }))],
    ["no list of finite numbers", (texts) => texts.map(() => null)],
  ])("a wrong answer is an error: %s", async (problem, embed) => {
    await expect(search("train", 5, embed)).rejects.toMatchObject({
      code: "invalid_options",
      message: expect.stringContaining(problem),
    });
  });
});

test("the lexicon finds each of its stems, and nothing between them", () => {
  const entries = JSON.parse(readFileSync(LEXICON_PATH, "utf8")).stems.slice(1, -1).split("|");
  const stems = entries.map((entry) => entry.split(" ")[0]);
  const lexicon = Lexicon.load();
  expect(stems.filter((stem) => !lexicon.has(stem) || lexicon.has(`${stem}_`))).toEqual([]);
  expect(["", "|", "\uffff"].filter((stem) => lexicon.has(stem))).toEqual([]);
});
