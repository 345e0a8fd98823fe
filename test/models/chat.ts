// OpenAI's Chat Completions API, which other servers imitate.
import assert from "node:assert/strict";
import { z } from "zod";
import { argumentsOf, checkStrict, conform, imageUrl, objectSchema, pieces, text, toolName } from "./shapes.ts";

const nested = (type, inner, rest) => z.strictObject({ type: z.literal(type), [type]: inner, ...rest });
const textPart = nested("text", text);
const textOnly = z.union([text, z.array(textPart)]);
const id = { id: z.string() };
const call = z.union([
  nested("function", z.looseObject({ name: z.string(), arguments: z.string() }), id),
  nested("custom", z.strictObject({ name: z.string(), input: z.string() }), id),
]);
const imagePart = nested("image_url", z.looseObject({ url: imageUrl }));
const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer"]), content: textOnly }),
  z.strictObject({ role: z.literal("user"), content: z.union([text, z.array(z.union([textPart, imagePart])).min(1)]) }),
  z.looseObject({
    role: z.literal("assistant"),
    content: textOnly.nullish(),
    tool_calls: z.array(call).min(1).optional(),
  }),
  z.strictObject({ role: z.literal("tool"), tool_call_id: z.string(), content: textOnly }),
]);
const about = { name: toolName, description: text.optional() };
const tool = z.union([
  nested("function", z.strictObject({ ...about, parameters: objectSchema, strict: z.boolean().optional() })),
  nested("custom", z.strictObject({ ...about, format: z.looseObject({ type: z.string() }).optional() })),
]);
const named = z.strictObject({ name: toolName });
const request = z.looseObject({
  model: z.string(),
  messages: z.array(message).min(1),
  tools: z.array(tool).min(1).max(128).optional(),
  tool_choice: z
    .union([z.enum(["auto", "none", "required"]), nested("function", named), nested("custom", named)])
    .optional(),
});

export const chat = {
  check(body, headers) {
    assert.match(headers.authorization, /^Bearer \S/);
    conform(request, body);
    for (const tool of body.tools ?? []) if (tool.function?.strict) checkStrict(tool.function.parameters);
    let open = new Set();
    for (const { role, tool_calls = [], tool_call_id } of [...body.messages, {}]) {
      if (role === "tool") assert(open.delete(tool_call_id), `no call for ${tool_call_id}`);
      else {
        assert.deepEqual([...open], [], "calls must be answered before any other message");
        open = new Set(tool_calls.map(({ id }) => id));
      }
    }
  },

  answer({ text = null, calls, cutOff, usage }, body, newId) {
    const toolCalls = calls.map(({ name, input }) =>
      body.tools?.some((tool) => tool.custom?.name === name)
        ? { id: newId("call"), type: "custom", custom: { name, input } }
        : { id: newId("call"), type: "function", function: { name, arguments: argumentsOf(input) } },
    );
    const message = { role: "assistant", content: text, ...(calls.length > 0 && { tool_calls: toolCalls }) };
    const reason = calls.length > 0 ? "tool_calls" : "stop";
    return {
      id: newId("chatcmpl"),
      object: "chat.completion",
      created: 1,
      model: body.model,
      choices: [{ index: 0, message, finish_reason: { true: "length", refusal: "content_filter" }[cutOff] ?? reason }],
      usage: { prompt_tokens: usage.input, completion_tokens: usage.output, total_tokens: usage.input + usage.output },
    };
  },

  *stream({ choices: [{ message, finish_reason }], usage, ...rest }, body) {
    const head = { ...rest, object: "chat.completion.chunk" };
    const chunk = (delta, reason = null) => ({ ...head, choices: [{ index: 0, delta, finish_reason: reason }] });
    yield chunk({ role: "assistant" });
    for (const content of pieces(message.content ?? "")) yield chunk({ content });
    for (const [index, call] of (message.tool_calls ?? []).entries()) {
      const key = call.type === "custom" ? "input" : "arguments";
      yield chunk({ tool_calls: [{ index, ...call, [call.type]: { ...call[call.type], [key]: "" } }] });
      for (const piece of pieces(call[call.type][key]))
        yield chunk({ tool_calls: [{ index, [call.type]: { [key]: piece } }] });
    }
    yield chunk({}, finish_reason);
    if (body.stream_options?.include_usage) yield { ...head, choices: [], usage };
    yield "[DONE]";
  },
};
