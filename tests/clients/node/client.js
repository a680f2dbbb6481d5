// Holds conversations with the `openai` client. Each line in is a turn, and each line out is what came of it.
import { createInterface } from "node:readline";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const Place = z.object({ city: z.string() });
const weather = { name: "weather", parameters: Place };

async function chat(client, state, { text, stream, use, forecast }) {
  state.messages = [...(state.messages ?? []), { role: "user", content: text }];
  const request = { model: "m", messages: state.messages };
  if (use === "tools") request.tools = [zodFunction(weather)];
  if (use === "structured") request.response_format = zodResponseFormat(Place, "place");
  const calls = client.chat.completions;
  for (;;) {
    const answer = await (stream ? calls.stream(request).finalChatCompletion() : calls.parse(request));
    const { message } = answer.choices[0];
    state.messages.push(message);
    if (!message.tool_calls?.length) return message.refusal ?? message.parsed ?? message.content;
    for (const call of message.tool_calls) {
      state.ran.push(call.function.parsed_arguments.city);
      state.messages.push({ role: "tool", tool_call_id: call.id, content: forecast });
    }
  }
}

async function responses(client, state, { text, stream, use, forecast }) {
  const request = { model: "m", input: text };
  if (use === "tools") request.tools = [zodResponsesFunction(weather)];
  if (use === "structured") request.text = { format: zodTextFormat(Place, "place") };
  for (;;) {
    request.previous_response_id = state.previous;
    const answer = await (stream ? client.responses.stream(request).finalResponse() : client.responses.parse(request));
    state.previous = answer.id;
    const last = answer.output.at(-1);
    if (last.type === "message") return last.content[0].refusal ?? answer.output_parsed ?? last.content[0].text;
    state.ran.push(last.parsed_arguments.city);
    request.input = [{ type: "function_call_output", call_id: last.call_id, output: forecast }];
  }
}

const states = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const turn = JSON.parse(line);
  const client = new OpenAI({ baseURL: turn.url, apiKey: turn.key, maxRetries: 0 });
  const state = states.get(turn.key) ?? states.set(turn.key, { ran: [] }).get(turn.key);
  const outcome = await { chat, responses }[turn.api](client, state, turn).then(
    (answer) => ({ answer }),
    (error) => ({ error: String(error) }),
  );
  console.log(JSON.stringify({ ...outcome, ran: state.ran }));
}
