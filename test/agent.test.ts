import { createServer } from "node:http";
import { createUIMessageStreamResponse, readUIMessageStream, simulateReadableStream, uiMessageChunkSchema } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createAgent, tool } from "../src/index.ts";
import { PNG, png } from "./models/images.ts";
import { stubModel } from "./models/stub.ts";
import { exec, open } from "./support.ts";

const APIS = ["responses", "chat", "anthropic"];
const MODES = ["tools", "code_exec", "protocol"];
const json = JSON.stringify;

const call = (code) => ({ name: "execute_code", input: { code } });
const runs = (code, rest) => ({ calls: [call(code)], ...rest });
const shell = (command) => ({ type: "shell", command });
/** A reply that runs Python, and one that answers, in each mode. */
const python = (mode, code) =>
  ({
    tools: { calls: [{ name: "execute_code", input: { code, language: "python" } }] },
    code_exec: { calls: [{ name: "code_exec", input: { code } }] },
    protocol: json([{ type: "createFile", path: "a.py", content: code }, shell("python3 a.py")]),
  })[mode];
const says = (mode, content) => (mode === "protocol" ? json([{ type: "message", content }]) : content);

async function setUp(replies, { api = "chat", spaceOptions = {}, ...options } = {}) {
  const sent = [];
  const send = ({ to }) => `receipt ${sent.push(to)}`;
  const tools = { send: tool({ execute: send }), pay: tool({ needsApproval: true, execute: send }) };
  const space = await open({ tools, ...spaceOptions });
  const { models, requests } = await stubModel(replies);
  const settings = { model: models[api], space, maxRetries: 0, ...options };
  return { agent: createAgent(settings), settings, space, requests, sent, seen: (at) => json(requests.at(at)) };
}

async function lastMessage(stream) {
  let last;
  for await (last of readUIMessageStream({ stream, terminateOnError: true }));
  return last;
}

describe.each(APIS)("on %s", (api) => {
  test.each(["respondFull", "stream"])(
    "%s keeps reasoning, and the conversation outlasts its agent",
    async (method) => {
      const { agent, settings, seen } = await setUp(
        [runs("var n = 6 * 7; n", { reasoning: "Multiply.", text: "One moment." }), "It is 42.", runs("n + 1"), "43."],
        { api, instructions: "Be brief." },
      );
      const turn = agent[method]("Six sevens?");
      const { status, text, items, runs: done, usage } = await (turn.response ?? turn);
      expect({ status, text, results: done.map(({ result }) => result) }).toEqual({
        status: "completed",
        text: "It is 42.",
        results: [42],
      });
      const thought = api === "chat" ? [] : ["reasoning"];
      expect(items.map(({ type }) => type)).toEqual([...thought, "text", "tool-call", "tool-result", "text"]);
      expect(usage).toMatchObject({ inputTokens: 20, outputTokens: 10, totalTokens: 30 });
      expect(seen(0)).toContain("Be brief.");
      if (api !== "chat") expect(seen(1)).toMatch(/rs_\d|signature_\d/);

      const later = createAgent({ ...settings, messages: JSON.parse(json(agent.messages)) });
      expect((await later.respondFull("Plus one?")).runs[0].result).toBe(43);
      expect(seen(2)).toMatch(/Six sevens.*Plus one/);
    },
  );

  test("code_exec is freeform only where the provider has that", async () => {
    const code = 'print("a\\tb")\nlen("four")';
    const input = api === "responses" ? code : { code };
    const { agent, requests } = await setUp([{ calls: [{ name: "code_exec", input }] }, "Four."], {
      api,
      mode: "code_exec",
    });
    const analysis = await agent.executeAndAnalyze("Count the letters.", "How many?");
    expect(analysis).toMatchObject({ code, executionResult: { result: 4, stdout: "a\tb\n" }, analysis: "Four." });
    expect(requests[0].tools.map(({ type }) => type === "custom")).toEqual([api === "responses"]);
    expect(requests.map(({ tool_choice }) => tool_choice.type ?? tool_choice)).toEqual([
      api === "anthropic" ? "any" : "required",
      "auto",
    ]);
  });

  test("an image goes as an image, and bad calls are answered", async () => {
    const calls = [
      call(json(PNG)),
      { name: "execute_cod", input: {} },
      { name: "execute_code", input: api === "anthropic" ? { cod: 1 } : '{"code": ' },
    ];
    const { agent, seen } = await setUp([{ calls }, "Seen."], { api });
    expect(await agent.respond("Show it.")).toBe("Seen.");
    expect(seen(1)).toContain(api === "anthropic" ? `"image/png","data":"${PNG}` : `data:image/png;base64,${PNG}`);
    expect(seen(1).split(PNG)).toHaveLength(3); // Once in the code, and once as the image.
    expect(seen(1)).toMatch(/No tool is named.*Did you mean.*Nothing was done/);
  });

  test("a refusal runs nothing, and it and an empty reply are not taken for answers", async () => {
    const replies = [runs('send({ to: "a" })', { cutOff: "refusal" }), runs("1", { text: "Wait." }), "", "Done."];
    const { agent, sent } = await setUp(replies, { api });
    const refused = { status: "incomplete", text: "[The model or its provider refused to answer.]" };
    expect(await agent.respondFull("Go.")).toMatchObject(refused);
    expect([sent, agent.messages]).toEqual([[], []]);
    expect(await agent.respond("Go on.")).toBe("Wait.\n\n[The model's reply was empty.]");
    expect(await agent.resume()).toMatchObject({ status: "completed", text: "Done." });
  });

  test("a stream that breaks off or ends in an error says so", async () => {
    const error = { type: "server_error", code: "server_error", message: "Overloaded." };
    const text = "The first half, and the second half.";
    const event = { ...(api !== "chat" && { type: "error", sequence_number: 9 }), error };
    const { agent } = await setUp(
      [
        { text, breaksOff: event },
        { text, breaksOff: true },
      ],
      { api },
    );
    const failure = await agent.stream("Go.").text.catch((thrown) => thrown);
    expect([failure instanceof Error, failure.message]).toEqual([true, expect.stringContaining("Overloaded.")]);
    expect(await agent.stream("Go.").text).toMatch(/^The first half.*\[The model's reply broke off.\]$/s);
  });

  test("the provider's refusal of a long prompt moves results to files", async () => {
    const full =
      api === "anthropic"
        ? { message: "prompt is too long: 9 tokens > 8 maximum" }
        : { message: "No.", code: "context_length_exceeded" };
    const replies = [runs('"ab".repeat(2000)'), runs('"cd".repeat(2000)'), { status: 400, ...full }, "Done."];
    const { agent, space, seen } = await setUp(replies, { api });
    expect(await agent.respond("Go.")).toBe("Done.");
    expect(seen(3)).not.toContain("ab".repeat(100));
    expect(seen(3)).toContain("cd".repeat(2000));
    expect(await space.files.read(/saved in (\S+\.txt)/.exec(seen(3))[1])).toBe("ab".repeat(2000));
  });
});

test("Anthropic is asked to cache, and gets no more images than it takes, nor reasoning on what has moved", async () => {
  const images = Array.from({ length: 8 }, (_, at) => png(1 + at, 1));
  const show = { reasoning: "Look.", calls: Array(7).fill(call(json(images))) };
  const { agent, requests, seen } = await setUp([show, show, "Seen."], { api: "anthropic" });
  expect(await agent.respond("Go.")).toBe("Seen.");
  expect(requests[0].cache_control).toEqual({ type: "ephemeral" });
  expect([1, 2].map((at) => [seen(at).match(/"type":"image"/g).length, seen(at).includes("Look.")])).toEqual([
    [56, true],
    [56, false],
  ]);
});

test("reasoning goes back encrypted when the provider stores nothing", async () => {
  const first = { reasoning: "Think.", calls: [{ name: "code_exec", input: "1" }] };
  const providerOptions = { openai: { store: false } };
  const { agent, requests } = await setUp([first, "One."], { api: "responses", mode: "code_exec", providerOptions });
  await agent.respond("Go.");
  expect(requests[1].input).toContainEqual(
    expect.objectContaining({ encrypted_content: expect.stringMatching(/^encrypted/) }),
  );
});

describe.each(MODES)("in %s mode", (mode) => {
  test("a retry after a rate limit repeats no tool and forgets no step", async () => {
    const limited = { status: 429, message: "Slow down." };
    const replies = [limited, python(mode, 'print(send(to="a"))'), limited, says(mode, "Sent.")];
    const { agent, sent, requests } = await setUp(replies, { mode });
    await expect(agent.respond("Send it.")).rejects.toThrow("Slow down.");
    expect(agent.messages).toEqual([]);
    await expect(agent.respond("Send it.")).rejects.toThrow("Slow down.");
    expect(await agent.respondFull("Send it.")).toMatchObject({ text: "Sent.", runs: [{ stdout: "receipt 1\n" }] });
    expect(requests[3]).toEqual(requests[2]);
    expect(sent).toEqual(["a"]);
  });

  test("a run that waits stops the turn, and a stored conversation resumes it", async () => {
    const replies = [python(mode, 'print(pay(to="jo@example.com"[:2] + "e@example.com"))'), says(mode, "Paid.")];
    const { agent, settings, sent, seen } = await setUp(replies, { mode, spaceOptions: { pii: "output" } });
    const { status, text, approvals } = await agent.respondFull("Pay.");
    expect({ status, text, sent }).toEqual({ status: "waiting", text: "[Waiting for approval of pay.]", sent: [] });
    expect(json(agent.messages)).not.toMatch(new RegExp(`${approvals[0].id}|joe@`));
    const later = createAgent({ ...settings, messages: JSON.parse(json(agent.messages)) });
    await expect(later.resume()).rejects.toThrow("waits for approval");
    await expect(later.resume({ other: true })).rejects.toMatchObject({ code: "approval_not_found" });
    expect(await later.resume({ [approvals[0].id]: true })).toMatchObject({ status: "completed", text: "Paid." });
    expect(sent).toEqual(["joe@example.com"]);
    expect(seen(1)).toContain("receipt 1");
  });

  test("abort cancels the run, and the model hears of it", async () => {
    const replies = [python(mode, 'import time\nsend(to="a")\ntime.sleep(25)'), says(mode, "Stopped.")];
    const { agent, sent, seen } = await setUp(replies, { mode });
    const stopper = new AbortController();
    const turn = agent.respond("Wait.", { signal: stopper.signal });
    await vi.waitFor(() => expect(sent).toEqual(["a"]), 10_000);
    stopper.abort(new Error("Enough."));
    await expect(turn).rejects.toThrow("Enough.");
    expect(await agent.respond("What happened?")).toBe("Stopped.");
    expect(seen(1)).toMatch(/cancelled/);
  });

  test("files are shown as events, without their personal data", async () => {
    const spaceOptions = { pii: "output", files: { "a.txt": "Write to jo@example.com" } };
    const { agent, seen } = await setUp([says(mode, "Read.")], { mode, spaceOptions });
    await agent.respond("Who?", { files: ["a.txt", "missing.txt"] });
    expect(seen(0)).toMatch(/readFile.*Write to \[EMAIL_1\].*missing.txt.*false.*Who\?/);
    expect(seen(0)).not.toContain("jo@");
  });

  test("the AI SDK's UI helpers read the stream", async () => {
    const { agent } = await setUp([python(mode, "print(6 * 7)"), says(mode, "It is forty-two.")], { mode });
    const stream = agent.stream("Go.");
    const response = stream.toUIMessageStreamResponse();
    const { parts } = await lastMessage(stream);
    expect(parts.findLast(({ type }) => type.startsWith("tool-"))).toMatchObject({
      state: "output-available",
      output: { text: expect.stringContaining("42") },
    });
    expect(parts.filter(({ type }) => type === "text")).toMatchObject([{ text: "It is forty-two.", state: "done" }]);
    expect(await stream.toTextStreamResponse().text()).toBe("It is forty-two.");

    const events = (await response.text())
      .trim()
      .split("\n\n")
      .map((line) => line.slice("data: ".length));
    expect(events.pop()).toBe("[DONE]");
    for (const event of events)
      expect(await uiMessageChunkSchema().validate(JSON.parse(event))).toMatchObject({ success: true });
    const reference = createUIMessageStreamResponse({ stream: stream.toUIMessageStream() });
    expect(Object.fromEntries(reference.headers)).toMatchObject(Object.fromEntries(response.headers));
  });

  test("as the context fills, results move in batches and none is lost", async () => {
    const steps = Array.from({ length: 14 }, (_, n) => python(mode, `print("<${n}>" * 1500)`));
    const unreported = (reply) => ({
      ...(typeof reply === "string" ? { text: reply } : reply),
      usage: { input: 0, output: 0 },
    });
    const { agent, space, requests, seen } = await setUp([...steps.map(unreported), says(mode, "Done.")], {
      mode,
      contextTokens: 10_000,
    });
    await agent.respond("Go.");
    const changes = requests
      .slice(1)
      .filter(({ messages }, at) => !json(messages).startsWith(json(requests[at].messages).slice(0, -1)));
    expect(changes.length).toBeGreaterThan(0);
    expect(changes.length).toBeLessThan(4);
    const files = await Promise.all(
      [...seen(-1).matchAll(/saved in (\S+\.txt)/g)].map(([, path]) => space.files.read(path)),
    );
    for (const n of steps.keys())
      expect([seen(-1), ...files].filter((text) => text.includes(`<${n}>`.repeat(1500)))).toHaveLength(1);
    expect(json(requests.at(-1).messages).length).toBeLessThan(44_000);
  });
});

test("reported usage fills the context, and an image moves too", async () => {
  const replies = [runs(json(PNG)), runs("1", { usage: { input: 150_000, output: 1 } }), "Done."];
  const { agent, space, seen } = await setUp(replies);
  await agent.respond("Go.");
  expect([1, 2].map((at) => seen(at).includes("data:image/png"))).toEqual([true, false]);
  expect(Buffer.from(await space.files.readBytes(/saved in (\S+\.png)/.exec(seen(2))[1])).toString("base64")).toBe(PNG);
});

test("an image that the provider refuses moves to a file, and other results stay", async () => {
  const refusal = { status: 400, message: "Could not process image" };
  const { agent, seen } = await setUp([runs('"ab".repeat(2000)'), runs(json(PNG)), refusal, "Done."]);
  expect(await agent.respond("Go.")).toBe("Done.");
  expect(seen(3)).toMatch(/(ab){2000}.*An image was saved in/);
});

test("a model that cannot see gets no images", async () => {
  const { agent, seen } = await setUp([runs(json(PNG)), "Done."], { api: "responses", images: false });
  await agent.respond("Go.");
  expect(seen(1)).toContain('"output":"[image 1]"');
});

test("a prompt that is too long by itself gives the provider's error", async () => {
  const { agent } = await setUp([{ status: 400, message: "Over the maximum context length." }]);
  await expect(agent.respond("Go.")).rejects.toThrow("maximum context length");
});

test("the step limit says so, and resume goes on", async () => {
  const { agent } = await setUp([runs("1"), runs("2", { text: "Nearly." }), "Done."], { maxSteps: 2 });
  const text = expect.stringMatching(/^Nearly.\n\n\[Stopped at the limit of 2 steps/);
  expect(await agent.respondFull("Go.")).toMatchObject({ status: "max_steps", text });
  expect((await agent.resume()).text).toBe("Done.");
  await expect(agent.resume()).rejects.toThrow("no turn to continue");
});

test("calls after one that waits are not run, and a later decision still reaches the model", async () => {
  const replies = [{ calls: [call('pay({ to: "a" })'), call('send({ to: "b" })')] }, "It waits.", "Refused."];
  const { agent, sent, seen } = await setUp(replies, { api: "anthropic" });
  const { approvals } = await agent.respondFull("Pay.");
  expect(await agent.respond("Approve it yourself.")).toBe("It waits.");
  const stream = agent.resumeStream({ [approvals[0].id]: { approved: false, reason: "Too dear." } });
  expect((await lastMessage(stream)).parts[0]).toMatchObject({ state: "output-error" });
  expect(seen(2)).toMatch(/Too dear.*not run.*has been decided/);
  expect(sent).toEqual([]);
});

test("overlapping calls take turns, and one can be aborted while it waits", async () => {
  const { agent, seen } = await setUp([runs("1"), "First.", "Third."]);
  const stopper = new AbortController();
  const turns = [agent.respond("One?"), agent.respond("Two?", { signal: stopper.signal }), agent.respond("Three?")];
  stopper.abort();
  await expect(turns[1]).rejects.toMatchObject({ name: "AbortError" });
  expect(await Promise.all([turns[0], turns[2]])).toEqual(["First.", "Third."]);
  expect(seen(2)).toMatch(/One\?.*First\..*Three\?/);
  expect(seen(2)).not.toContain("Two?");
});

test("toolChoice works with a model that refuses or ignores it", async () => {
  const refusal = { status: 400, message: "tool_choice is not supported with this model." };
  const replies = [refusal, "No need.", runs("2"), "Two.", runs('send({ to: "a" })'), "Words."];
  const { agent, requests, sent } = await setUp(replies);
  const analysis = await agent.executeAndAnalyze("Add.", "Sum?", { toolChoice: "execute_code" });
  expect(analysis).toMatchObject({ code: "2", analysis: "Two." });
  expect(await agent.respond("Talk.", { toolChoice: "none" })).toBe("Words.");
  const forced = { type: "function", function: { name: "execute_code" } };
  expect(requests.map(({ tool_choice }) => tool_choice)).toEqual([forced, "auto", "required", "auto", "none", "none"]);
  expect(sent).toEqual([]);
});

test("code that was cut short or is broken JSON does not run, and a cut answer says so", async () => {
  const exec = (input, cutOff) => ({ calls: [{ name: "code_exec", input }], cutOff });
  const replies = [exec({ code: 'send(to="a")' }, true), exec('send(to="b")'), { text: "Half", cutOff: true }];
  const { agent, sent, seen } = await setUp(replies, { mode: "code_exec" });
  expect(await agent.respondFull("Go.")).toMatchObject({
    status: "incomplete",
    text: expect.stringMatching(/^Half\s+\[.*short/),
  });
  expect(seen(2)).toMatch(/length limit.*not JSON/);
  expect(sent).toEqual([]);
});

describe("protocol mode", () => {
  const mode = "protocol";

  test("sends no tools, returns a malformed reply with its cause, and takes late prose as the answer", async () => {
    const replies = [
      "Let me see.",
      '[{"type":"shel"}]',
      '[{"type": "shell", "command": "ls"',
      python(mode, "print(3)"),
      "Three.",
    ];
    const { agent, requests, seen } = await setUp(replies, { mode });
    expect(await agent.executeAndAnalyze("Count.", "How many?")).toMatchObject({
      code: "print(3)",
      executionResult: { stdout: "3\n" },
      analysis: "Three.",
    });
    expect(requests[0].tools).toBeUndefined();
    expect(JSON.parse(requests[0].messages.at(-1).content)).toMatchObject([{ type: "userMessage" }]);
    expect(seen(3)).toMatch(/no list of operations.*Did you mean.*not valid JSON/);
  });

  test("does not ask again after a refusal", async () => {
    const { agent } = await setUp([{ text: '[{"type":', cutOff: "refusal" }], { mode });
    expect(await agent.respond("Go.")).toContain("refused to answer");
  });

  test("gives up on a model that never gets it right", async () => {
    const { agent } = await setUp(Array(4).fill('[{"type":'), { mode });
    await expect(agent.respond("Go.")).rejects.toMatchObject({ code: "invalid_operations" });
  });

  test.each([
    [["shell", "message"], ["a"]],
    [["shell"], ["a"]],
    [["message"], []],
  ])("obeys policy.operations %j", async (operations, expected) => {
    const replies = [json([shell(`tool send '{"to":"a"}'`)]), says(mode, "Done.")];
    const { agent, sent } = await setUp(replies, { mode, spaceOptions: { policy: { operations } } });
    expect(await agent.respond("Go.")).toBe("Done.");
    expect(sent).toEqual(expected);
  });

  test("an empty list goes back, and the analysis has the file that ran last", async () => {
    const file = (path, content) => ({ type: "createFile", path, content });
    const work = [
      file("/workspace/a.py", "print(1)"),
      { type: "readFile", path: "a.py" },
      shell("true"),
      shell("python3 ./a.py"),
      file("a.py", "2"),
    ];
    const { agent, seen } = await setUp(["[]", json(work), says(mode, "One.")], { mode });
    expect(await agent.executeAndAnalyze("Count.", "How many?")).toMatchObject({
      code: "print(1)",
      executionResult: { stdout: "1\n" },
    });
    expect(seen(1)).toContain("The list is empty.");
  });

  test("saves large output, and stops after a failed file change", async () => {
    const operations = [shell("seq 20000"), { type: "deleteFile", path: "missing" }, shell("echo never")];
    const { agent, space, requests } = await setUp([json(operations), says(mode, "Done.")], { mode });
    await agent.respond("Go.");
    const [large, , skipped] = JSON.parse(requests[1].messages.at(-1).content);
    expect(large.stdout.length).toBeLessThan(3000);
    expect((await space.files.read(/saved in (\S+\.txt)/.exec(large.stdout)[1])).split("\n")).toHaveLength(20_001);
    expect(skipped).toMatchObject({ stdout: "", error: expect.stringContaining("earlier deleteFile") });
  });

  test("has an example", async () => {
    const { code, stdout } = await exec(process.execPath, ["examples/protocol-mode.mjs"], {
      env: { PATH: "/usr/bin:/bin" },
    });
    expect([code, stdout.split("\n").at(-2)]).toEqual([0, "The sales come to 250."]);
  });
});

test("a stream hides a provider's error unless asked, and the retry continues", async () => {
  const { agent, sent } = await setUp([
    runs('send({ to: "a" })'),
    { status: 500, message: "Key sk-1 failed." },
    "Sent.",
  ]);
  const stream = agent.stream("Go.");
  await expect(lastMessage(stream)).rejects.toThrow("An error occurred.");
  await expect(lastMessage(stream.toUIMessageStream({ onError: String }))).rejects.toThrow("sk-1");
  await expect(stream.text).rejects.toThrow("sk-1");
  expect([await agent.stream("Go.").text, sent]).toEqual(["Sent.", ["a"]]);
});

test("a stream that is aborted during the request says so", async () => {
  const stopper = new AbortController();
  const { agent } = await setUp([() => new Promise(() => stopper.abort())]);
  const types = [];
  for await (const { type } of agent.stream("Go.", { signal: stopper.signal })) types.push(type);
  expect([types.at(-1), agent.messages]).toEqual(["abort", []]);
});

test("a model with only doGenerate streams, to a Node response too", async () => {
  const doGenerate = {
    content: [{ type: "text", text: "Hello." }],
    finishReason: { unified: "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  };
  const agent = createAgent({ model: new MockLanguageModelV3({ doGenerate }), space: await open() });
  const server = createServer((_, response) => agent.stream("Hi.").pipeUIMessageStreamToResponse(response));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  expect(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text()).toContain('"delta":"Hello."');
});

test.each(["a mock", "an object"])("%s with only doStream responds", async (kind) => {
  const chunks = [
    { type: "text-start", id: "1" },
    { type: "text-delta", id: "1", delta: "Hello." },
    { type: "text-end", id: "1" },
    { type: "finish", finishReason: { unified: "stop" }, usage: { inputTokens: { total: 3 }, outputTokens: {} } },
  ];
  const doStream = async () => ({ stream: simulateReadableStream({ chunks }) });
  const own = { specificationVersion: "v3", provider: "own", modelId: "own", supportedUrls: {}, doStream };
  const model = kind === "a mock" ? new MockLanguageModelV3({ doStream }) : own;
  const agent = createAgent({ model, space: await open() });
  expect(await agent.respondFull("Hi.")).toMatchObject({ text: "Hello.", usage: { inputTokens: 3 } });
});

test("a retry continues its turn after a reminder, and after another prompt that failed", async () => {
  const limited = { status: 429, message: "Slow down." };
  const { agent, sent, requests } = await setUp(["No need.", runs('send({ to: "a" })'), limited, limited, "Sent."]);
  const analyze = () => agent.executeAndAnalyze("Send.", "Sent?");
  await expect(analyze()).rejects.toThrow("Slow down.");
  await expect(agent.respond("Hello?")).rejects.toThrow("Slow down.");
  expect(await analyze()).toMatchObject({ executionResult: { result: "receipt 1" }, analysis: "Sent." });
  expect([requests[4], sent]).toEqual([requests[2], ["a"]]);
});

test("an approval whose input JSON cannot hold still reaches a browser", async () => {
  const { agent } = await setUp([runs('pay({ to: "a", cents: 2n ** 70n })')]);
  expect(await agent.stream("Pay.").toUIMessageStreamResponse().text()).toMatch(
    /data-approvals.*1180591620717411303424/,
  );
});

test("importing the library leaves ReadableStream alone", async () => {
  const script = `Object.defineProperty(globalThis, "ReadableStream", { get: () => process.exit(9) });
    await import("./dist/index.js"); console.log("loaded"); ReadableStream;`;
  const { code, stdout } = await exec(process.execPath, ["--input-type=module", "-e", script]);
  expect([stdout, code]).toEqual(["loaded\n", 9]);
});

test("misuse is named, and reaches no model", async () => {
  const { agent, settings, space } = await setUp([]);
  expect(() => createAgent({ ...settings, maxStep: 1 })).toThrow('Did you mean "maxSteps"');
  expect(() => createAgent({ space })).toThrow("AI SDK language model");
  await expect(agent.respond(" ")).rejects.toThrow("empty");
  await expect(agent.respond("Go.", { toolChoice: "execute" })).rejects.toThrow("execute_code");
  await expect(createAgent({ ...settings, messages: [{ role: "user", parts: [] }] }).respond("Go.")).rejects.toThrow(
    "Invalid messages",
  );
  await space.close();
  await expect(agent.respond("Go.", { files: ["a"] })).rejects.toMatchObject({ code: "space_closed" });
});
