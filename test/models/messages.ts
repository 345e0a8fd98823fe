// Anthropic's Messages API.
import assert from "node:assert/strict";
import { z } from "zod";
import { argumentsOf, conform, objectSchema, pieces, text, toolName } from "./shapes.ts";

const cached = { cache_control: z.looseObject({ type: z.literal("ephemeral") }).nullish() };
const typed = (type, shape) => z.strictObject({ type: z.literal(type), ...cached, ...shape });
const filled = text.refine((value) => value.trim() !== "", "a text block cannot be blank");
const textBlock = typed("text", { text: filled, citations: z.null().optional() });
const image = typed("image", {
  source: z.strictObject({
    type: z.literal("base64"),
    media_type: z.enum(["image/png", "image/jpeg", "image/gif", "image/webp"]),
    data: z.base64().max(5 * 1024 * 1024),
  }),
});
const result = typed("tool_result", {
  tool_use_id: z.string(),
  content: z.union([text, z.array(z.union([textBlock, image]))]),
  is_error: z.boolean().optional(),
});
const use = typed("tool_use", { id: z.string(), name: z.string(), input: z.record(z.string(), z.unknown()) });
const thinking = typed("thinking", { thinking: z.string(), signature: z.string() });
const turn = (role, blocks) =>
  z.strictObject({
    role: z.literal(role),
    content: z.union([filled, z.array(z.discriminatedUnion("type", blocks)).min(1)]),
  });
const flag = z.boolean().optional();
const tool = z.strictObject({
  name: toolName,
  description: text.optional(),
  input_schema: objectSchema,
  strict: flag,
  eager_input_streaming: flag,
  ...cached,
});
const request = z.looseObject({
  model: z.string(),
  max_tokens: z.int().min(1),
  system: z.union([text, z.array(textBlock)]).optional(),
  messages: z
    .array(
      z.discriminatedUnion("role", [
        turn("user", [textBlock, image, result]),
        turn("assistant", [textBlock, use, thinking]),
      ]),
    )
    .min(1),
  tools: z.array(tool).optional(),
  tool_choice: z.looseObject({ type: z.enum(["auto", "any", "none", "tool"]) }).optional(),
});

const UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
/** What a thought is bound to. */
const prefixOf = ({ system, tools, messages }, end) => JSON.stringify([system, tools, messages.slice(0, end)]);

export const messages = {
  /** Gives the message of a refusal that a client is to recover from. */
  check(body, headers, sent) {
    assert(headers["anthropic-version"] && (headers["x-api-key"] || headers.authorization), "a header is missing");
    conform(request, body);
    let open = [];
    let refusal;
    for (const [at, { content }] of [...body.messages, {}].entries()) {
      const blocks = Array.isArray(content) ? content : [];
      const answered = blocks.filter(({ type }) => type === "tool_result");
      assert.deepEqual(answered, blocks.slice(0, answered.length), "results must come first in their message");
      assert.deepEqual(answered.map((block) => block.tool_use_id).sort(), open.sort(), "each call needs one result");
      for (const { is_error, content } of answered)
        assert(!is_error || !content.some?.(({ type }) => type !== "text"), "an error's content must be text");
      open = blocks.filter(({ type }) => type === "tool_use").map(({ id }) => id);
      for (const block of blocks.filter(({ type }) => type === "thinking")) {
        assert.deepEqual(block, sent.get(block.signature).thought, "thinking must come back untouched");
        if (sent.get(block.signature).prefix !== prefixOf(body, at)) refusal ??= UNBOUND;
      }
    }
    const images = JSON.stringify(body.messages).split('"type":"image"').length - 1;
    return images > 100 ? `Too much media: 0 document pages + ${images} images > 100` : refusal;
  },

  answer({ reasoning, text, calls, cutOff, usage }, body, newId, sent) {
    const thought = reasoning && { type: "thinking", thinking: reasoning, signature: newId("signature") };
    const uses = calls.map(({ name, input }) => ({ type: "tool_use", id: newId("toolu"), name, input }));
    if (thought) sent.set(thought.signature, { thought, prefix: prefixOf(body) });
    const reason = calls.length > 0 ? "tool_use" : "end_turn";
    return {
      id: newId("msg"),
      type: "message",
      role: "assistant",
      model: body.model,
      content: [thought, text && { type: "text", text }, ...uses].filter(Boolean),
      stop_reason: cutOff === true ? "max_tokens" : cutOff || reason,
      stop_sequence: null,
      usage: { input_tokens: usage.input, output_tokens: usage.output },
    };
  },

  *stream({ content, stop_reason, ...message }) {
    yield { type: "message_start", message: { ...message, content: [], stop_reason: null } };
    for (const [index, block] of content.entries()) {
      const delta = (type, key, value) => ({ type: "content_block_delta", index, delta: { type, [key]: value } });
      const [empty, type, key, whole] = {
        thinking: [{ thinking: "", signature: "" }, "thinking_delta", "thinking", block.thinking],
        text: [{ text: "" }, "text_delta", "text", block.text],
        tool_use: [{ input: {} }, "input_json_delta", "partial_json", argumentsOf(block.input)],
      }[block.type];
      yield { type: "content_block_start", index, content_block: { ...block, ...empty } };
      for (const piece of pieces(whole)) yield delta(type, key, piece);
      if (block.signature) yield delta("signature_delta", "signature", block.signature);
      yield { type: "content_block_stop", index };
    }
    yield { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: message.usage };
    yield { type: "message_stop" };
  },
};
