// OpenAI's Responses API.
import assert from "node:assert/strict";
import { z } from "zod";
import { argumentsOf, checkStrict, conform, imageUrl, objectSchema, pieces, text, toolName } from "./shapes.ts";

const typed = (type, shape) => z.strictObject({ type: z.literal(type), ...shape });
const id = z.string().nullish();
const inputParts = [typed("input_text", { text }), typed("input_image", { image_url: imageUrl, detail: id })];
const output = z.union([text, z.array(z.union(inputParts))]);
const call = { id, call_id: z.string(), name: z.string(), status: id };

const item = z.union([
  z.looseObject({
    role: z.enum(["user", "system", "developer"]),
    content: z.union([text, z.array(z.union(inputParts))]),
  }),
  z.looseObject({
    role: z.literal("assistant"),
    content: z.union([text, z.array(z.looseObject({ type: z.literal("output_text"), text }))]),
  }),
  typed("item_reference", { id: z.string() }),
  typed("reasoning", { id, summary: z.array(typed("summary_text", { text })), encrypted_content: id }),
  typed("function_call", { ...call, arguments: z.string() }),
  typed("custom_tool_call", { ...call, input: z.string() }),
  typed("function_call_output", { call_id: z.string(), output }),
  typed("custom_tool_call_output", { call_id: z.string(), output }),
]);

const about = { name: toolName, description: text.optional() };
const request = z.looseObject({
  model: z.string(),
  instructions: text.nullish(),
  input: z.union([text, z.array(item).min(1)]),
  tools: z
    .array(
      z.union([
        typed("function", { ...about, parameters: objectSchema, strict: z.boolean().optional() }),
        typed("custom", { ...about, format: z.looseObject({ type: z.enum(["text", "grammar"]) }).optional() }),
      ]),
    )
    .optional(),
  tool_choice: z
    .union([
      z.enum(["auto", "none", "required"]),
      typed("function", { name: toolName }),
      typed("custom", { name: toolName }),
    ])
    .optional(),
});

export const responses = {
  check(body, headers, sent) {
    assert.match(headers.authorization, /^Bearer \S/);
    conform(request, body);
    for (const tool of body.tools ?? []) if (tool.strict) checkStrict(tool.parameters);
    const choice = body.tool_choice;
    if (choice?.name) assert(body.tools.some(({ type, name }) => type === choice.type && name === choice.name));
    const stored = (key) => {
      assert(sent.get(key)?.isStored, `${key} was not stored`);
      return sent.get(key).item;
    };
    const given = Array.isArray(body.input) ? body.input : [];
    const items = [
      ...(body.previous_response_id ? stored(body.previous_response_id).output : []),
      ...given.map((each) => (each.type === "item_reference" ? stored(each.id) : each)),
    ];
    const open = new Map();
    for (const each of items) {
      const { type = "", call_id } = each;
      if (type.endsWith("_call")) open.set(call_id, `${type}_output`);
      if (type.endsWith("_output"))
        assert(open.get(call_id) === type && open.delete(call_id), `no call for ${type} ${call_id}`);
      const earlier = sent.get(each.id);
      if (type === "reasoning" && earlier && !earlier.isStored)
        assert.equal(each.encrypted_content, earlier.item.encrypted_content, "reasoning was changed");
      if (earlier?.reasoningId)
        assert(
          items.some(({ id }) => id === earlier.reasoningId),
          `${each.id} lacks its reasoning`,
        );
    }
    assert.deepEqual([...open.keys()], [], "calls with no output");
  },

  answer({ reasoning, text, calls, cutOff, usage }, body, newId, sent) {
    const status = cutOff ? "incomplete" : "completed";
    const output = [];
    if (reasoning) {
      const summary = [{ type: "summary_text", text: reasoning }];
      output.push({ type: "reasoning", id: newId("rs"), summary, encrypted_content: newId("encrypted") });
    }
    if (text) {
      const content = [{ type: "output_text", text, annotations: [] }];
      output.push({ type: "message", id: newId("msg"), role: "assistant", status, content });
    }
    for (const { name, input } of calls) {
      const isCustom = body.tools?.some((tool) => tool.type === "custom" && tool.name === name);
      const rest = isCustom
        ? { type: "custom_tool_call", id: newId("ctc"), input }
        : { type: "function_call", id: newId("fc"), arguments: argumentsOf(input) };
      output.push({ ...rest, call_id: newId("call"), name, status });
    }
    const answer = {
      id: newId("resp"),
      object: "response",
      created_at: 1,
      model: body.model,
      status,
      incomplete_details: cutOff ? { reason: cutOff === true ? "max_output_tokens" : "content_filter" } : null,
      output,
      usage: { input_tokens: usage.input, output_tokens: usage.output, total_tokens: usage.input + usage.output },
    };
    const isStored = body.store !== false;
    sent.set(answer.id, { item: answer, isStored });
    for (const item of output) sent.set(item.id, { item, isStored, reasoningId: reasoning && output[0].id });
    return answer;
  },

  *stream(response) {
    yield { type: "response.created", response: { ...response, status: "in_progress", output: [] } };
    for (const [output_index, item] of response.output.entries()) {
      const event = (type, rest) => ({ type: `response.${type}`, item_id: item.id, output_index, ...rest });
      const deltas = (type, whole, rest) => pieces(whole).map((delta) => event(`${type}.delta`, { delta, ...rest }));
      const empty = { summary: [], content: [], arguments: "", input: "" };
      const begun = Object.fromEntries(Object.entries(item).map(([key, value]) => [key, empty[key] ?? value]));
      yield event("output_item.added", { item: begun });
      if (item.type === "reasoning") {
        const [part] = item.summary;
        yield event("reasoning_summary_part.added", { summary_index: 0, part: { ...part, text: "" } });
        yield* deltas("reasoning_summary_text", part.text, { summary_index: 0 });
        yield event("reasoning_summary_part.done", { summary_index: 0, part });
      } else if (item.type === "message") {
        yield event("content_part.added", { content_index: 0, part: { ...item.content[0], text: "" } });
        yield* deltas("output_text", item.content[0].text, { content_index: 0 });
      } else if (item.type === "function_call") yield* deltas("function_call_arguments", item.arguments);
      else yield* deltas("custom_tool_call_input", item.input);
      yield event("output_item.done", { item });
    }
    yield { type: `response.${response.status}`, response };
  },
};
