// A scripted model behind the providers' HTTP APIs. It refuses a request that breaks the provider's documented shape,
// as the provider would, and the test then fails.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { expect, onTestFinished } from "vitest";
import { chat } from "./chat.ts";
import { messages } from "./messages.ts";
import { responses } from "./responses.ts";

const APIS = { "/v1/responses": responses, "/v1/chat/completions": chat, "/v1/messages": messages };

/**
 * Each of `replies` answers one request. It is a text, or one of these, or a function of the request's body that gives one:
 * - `{ reasoning?, text?, calls?: [{ name, input }], cutOff?, usage?: { input, output } }`. A string `input` is sent as it
 *   is: as a custom tool's text, or as a function's arguments.
 *   `cutOff` is `true` at the limit on tokens, or "refusal". `breaksOff` ends a stream early, with the event that it names if any.
 * - `{ status, message, code?, headers? }`: an error.
 *
 * `requests` holds the bodies. `models` has the AI SDK's providers, pointed here.
 */
export async function stubModel(replies) {
  const requests = [];
  const faults = [];
  /** What was sent earlier, by id, to check what comes back. */
  const sent = new Map();
  let ids = 0;
  const server = createServer(async (request, response) => {
    const send = (status, body, headers) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
    const refuse = ({ status, message, code = null, headers = {} }) =>
      send(status, { type: "error", error: { type: "invalid_request_error", message, code } }, headers);
    const api = APIS[request.url.split("?")[0]];
    let body;
    let reply;
    try {
      body = await json(request);
      expect(api, request.url).toBeDefined();
      const message = api.check(body, request.headers, sent);
      if (message) return refuse({ status: 400, message });
      requests.push(body);
      reply = replies[requests.length - 1];
      expect(reply, `a scripted reply to request ${requests.length}`).toBeDefined();
      if (typeof reply === "function") reply = await reply(body);
    } catch (error) {
      faults.push(error.message);
      return refuse({ status: 400, message: error.message });
    }
    if (reply.status) return refuse(reply);
    const script = {
      calls: [],
      usage: { input: 10, output: 5 },
      ...(typeof reply === "string" ? { text: reply } : reply),
    };
    const answer = api.answer(script, body, (prefix) => `${prefix}_${++ids}`, sent);
    if (!body.stream) return send(200, answer);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const events = [...api.stream(answer, body)];
    if (script.breaksOff) events.splice(-3, 3, ...(script.breaksOff === true ? [] : [script.breaksOff]));
    for (const event of events)
      response.write(
        `${event.type ? `event: ${event.type}\n` : ""}data: ${event === "[DONE]" ? event : JSON.stringify(event)}\n\n`,
      );
    response.end();
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.close().closeAllConnections();
    expect(faults).toEqual([]);
  });
  const origin = `http://127.0.0.1:${server.address().port}`;
  const settings = { baseURL: `${origin}/v1`, apiKey: "test-key" };
  const openai = createOpenAI(settings);
  const models = {
    responses: openai.responses("gpt-5"),
    chat: openai.chat("gpt-5"),
    anthropic: createAnthropic(settings)("claude-sonnet-4-5"),
  };
  return { origin, ...settings, models, requests, faults };
}
