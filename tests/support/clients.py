"""Real clients behind one face. Each keeps its history in its own usual way, and runs the tools it is asked to.

`say` gives the answer's text, its parsed value where structured output was asked for, or the text of a refusal.
"""

import asyncio
import json
import uuid
from contextlib import ExitStack

import agents
import anthropic
import openai
from langchain_anthropic import ChatAnthropic
from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from support.apis import user

agents.set_tracing_disabled(True)


class Place(BaseModel):
    """A place."""

    city: str


class Client:
    """`use` is text, tools or structured. The tool answers `forecast`, and `ran` lists the cities it was run for."""

    def __init__(self, url, stream, use):
        self.url, self.stream, self.use, self.key = url, stream, use, str(uuid.uuid4())
        self.history, self.ran, self.forecast = [], [], "Sunny."
        self.stack = ExitStack()

    def weather(self, city):
        self.ran.append(city)
        return self.forecast

    def options(self, tools, structured):
        return {"text": {}, "tools": {"tools": [tools]}, "structured": structured}[self.use]


class OpenAIChat(Client):
    def say(self, text):
        calls = openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0).chat.completions
        request = self.options(openai.pydantic_function_tool(Place, name="weather"), {"response_format": Place})
        self.history.append(user(text))
        while True:
            if self.stream:
                with calls.stream(model="m", messages=self.history, **request) as running:
                    answer = running.get_final_completion()
            else:
                answer = (calls.parse if request else calls.create)(model="m", messages=self.history, **request)
            self.history.append(message := answer.choices[0].message)
            if not message.tool_calls:
                return message.refusal or getattr(message, "parsed", None) or message.content
            for call in message.tool_calls:
                result = self.weather(call.function.parsed_arguments.city)
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})


class OpenAIResponses(Client):
    """The client holds the history."""

    def say(self, text):
        calls = openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0).responses
        options = self.options(openai.pydantic_function_tool(Place, name="weather"), {"text_format": Place})
        if self.use == "tools":
            options = {"tools": [{"type": "function", **options["tools"][0]["function"]}]}
        item = user(text)
        while True:
            request = {"model": "m", **options, **self.continued(item)}
            if self.stream:
                with calls.stream(**request) as running:
                    answer = running.get_final_response()
            else:
                answer = (calls.parse if options else calls.create)(**request)
            self.keep(answer)
            if (last := answer.output[-1]).type == "message":
                parsed = getattr(answer, "output_parsed", None)
                return getattr(last.content[0], "refusal", None) or parsed or answer.output_text
            result = self.weather(**json.loads(last.arguments))
            item = {"type": "function_call_output", "call_id": last.call_id, "output": result}

    def continued(self, item):
        self.history.append(item)
        return {"input": self.history, "store": False}

    def keep(self, answer):
        self.history += answer.output


class OpenAIStoredResponses(OpenAIResponses):
    """The provider holds the history."""

    def continued(self, item):
        return {"input": [item], "previous_response_id": self.history[-1] if self.history else openai.omit}

    def keep(self, answer):
        self.history.append(answer.id)


class Anthropic(Client):
    def say(self, text):
        calls = anthropic.Anthropic(base_url=self.url, api_key=self.key, max_retries=0).messages
        options = self.options({"name": "weather", "input_schema": Place.model_json_schema()}, {"output_format": Place})
        request = {"model": "m", "max_tokens": 99, "messages": self.history, **options}
        self.history.append(user(text))
        while True:
            if self.stream:
                with calls.stream(**request) as running:
                    answer = running.get_final_message()
            else:
                answer = (calls.parse if self.use == "structured" else calls.create)(**request)
            self.history.append({"role": "assistant", "content": answer.content})
            if answer.stop_reason == "refusal":
                return answer.stop_details.explanation
            if (last := answer.content[-1]).type == "text":
                return getattr(answer, "parsed_output", None) or last.text
            result = {"type": "tool_result", "tool_use_id": last.id, "content": self.weather(**last.input)}
            self.history.append(user([result]))


class AgentsResponses(Client):
    model = agents.OpenAIResponsesModel

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.session = agents.SQLiteSession(self.key)
        self.stack.callback(self.session.close)

    def say(self, text):
        return asyncio.run(self._run(text))

    async def _run(self, text):
        @agents.function_tool
        def weather(city: str):
            return self.weather(city)

        def refused(data):
            """Left to raise, the SDK keeps the refused message in the session, and not the refusal."""
            refusals.append(data.error.refusal)
            return agents.RunErrorHandlerResult(Place(city="") if self.use == "structured" else "", False)

        refusals = []
        async with openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0) as sdk:
            agent = agents.Agent("Test", model=self.model("m", sdk), **self.options(weather, {"output_type": Place}))
            options = {"session": self.session, "error_handlers": {"model_refusal": refused}}
            if self.stream:
                result = agents.Runner.run_streamed(agent, text, **options)
                async for _ in result.stream_events():
                    pass
            else:
                result = await agents.Runner.run(agent, text, **options)
            return refusals[0] if refusals else result.final_output


class AgentsChat(AgentsResponses):
    model = agents.OpenAIChatCompletionsModel


class LangChainChat(Client):
    def model(self, **options):
        return ChatOpenAI(model="m", base_url=f"{self.url}/v1", api_key=self.key, max_retries=0, **options)

    def say(self, text):
        model = self.model()
        self.history.append(HumanMessage(text))
        if self.use == "structured":
            try:
                result = self._ask(model.with_structured_output(Place, method="json_schema", include_raw=True))
            except ModelRefusalError as refused:  # A stream raises, and a turn that raised is not recorded.
                self.history.pop()
                return str(refused)
            self.history.append(result["raw"])
            error = result.get("parsing_error")
            assert isinstance(error, ModelRefusalError | None), error
            return str(error) if error else result["parsed"]
        if self.use == "tools":
            model = model.bind_tools([{"name": "weather", "description": "", "parameters": Place.model_json_schema()}])
        while True:
            self.history.append(message := self._ask(model))
            assert not message.invalid_tool_calls
            if not message.tool_calls:
                return str(message.text)
            self.history += [ToolMessage(self.weather(**c["args"]), tool_call_id=c["id"]) for c in message.tool_calls]

    def _ask(self, model):
        if not self.stream:
            return model.invoke(self.history)
        first, *rest = model.stream(self.history)
        return sum(rest, first)


class LangChainResponses(LangChainChat):
    def model(self):
        return super().model(use_responses_api=True)


class LangChainAnthropic(LangChainChat):
    def model(self):
        return ChatAnthropic(model="m", base_url=self.url, api_key=self.key, max_retries=0, max_tokens=99)


class NodeChat(Client):
    """`process` runs tests/clients/node/client.js."""

    api, process = "chat", None

    def say(self, text):
        turn = {name: getattr(self, name) for name in ("api", "key", "stream", "use", "forecast")}
        print(json.dumps(turn | {"url": f"{self.url}/v1", "text": text}), file=self.process.stdin, flush=True)
        outcome = json.loads(self.process.stdout.readline())
        self.ran = outcome["ran"]
        if "error" in outcome:
            raise RuntimeError(outcome["error"])
        return Place(**answer) if isinstance(answer := outcome["answer"], dict) else answer


class NodeResponses(NodeChat):
    api = "responses"


CLIENTS = [
    *(OpenAIChat, OpenAIResponses, OpenAIStoredResponses, Anthropic, AgentsResponses, AgentsChat),
    *(LangChainChat, LangChainResponses, LangChainAnthropic, NodeChat, NodeResponses),
]
