// Lets the examples run with no key and no network. With OPENAI_API_KEY set, a real model answers instead.
import { createOpenAI } from "@ai-sdk/openai";
import { simulateStreamingMiddleware, wrapLanguageModel } from "ai";

export const MODEL = process.env.OPENAI_MODEL ?? "gpt-5";

/**
 * Settings for an OpenAI client. Each reply is a text, a call `{ name, input }` (a string `input` is for a freeform
 * tool), or a function that makes one from the text of the last tool result or message.
 */
export function openaiSettings(replies) {
  if (process.env.OPENAI_API_KEY) return {};
  let turn = 0;
  const fetch = async (_url, { body }) => {
    const last = [JSON.parse(body).input].flat().at(-1);
    const [seen] = [last.output ?? last.content ?? last].flat();
    const next = replies[turn++];
    const reply = typeof next === "function" ? next(seen.text ?? seen) : next;
    const item = { id: `item_${turn}`, status: "completed", ...itemOf(reply, `call_${turn}`) };
    const usage = { input_tokens: 0, output_tokens: 0 };
    return Response.json({
      id: `response_${turn}`,
      object: "response",
      created_at: 0,
      model: MODEL,
      output: [item],
      usage,
    });
  };
  return { apiKey: "scripted", fetch };
}

function itemOf(reply, call_id) {
  if (typeof reply === "string")
    return { type: "message", role: "assistant", content: [{ type: "output_text", text: reply, annotations: [] }] };
  const { name, input } = reply;
  return typeof input === "string"
    ? { type: "custom_tool_call", call_id, name, input }
    : { type: "function_call", call_id, name, arguments: JSON.stringify(input) };
}

/** The same, as an AI SDK model. */
export function exampleModel(replies) {
  const settings = openaiSettings(replies);
  const model = createOpenAI(settings)(MODEL);
  return settings.fetch ? wrapLanguageModel({ model, middleware: simulateStreamingMiddleware() }) : model;
}
