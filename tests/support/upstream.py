"""A model server that records what it gets. It is written from the APIs' shapes, and shares no code with the proxy."""

import asyncio
import json
import uuid
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse


class Received(NamedTuple):
    method: str
    path: str
    query: str
    headers: dict
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)


def event(data, named=False):
    return (f"event: {data['type']}\n" if named else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def chat_chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def arguments_of(call):
    """A call is a tool's name and its arguments. They are streamed a few characters at a time."""
    text = json.dumps(call[1])
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def chat(pieces, call=None):
    message, finish = {"role": "assistant", "content": "".join(pieces), "refusal": None}, "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces)]
    if call:
        tool = {"id": f"call_{uuid.uuid4().hex}", "type": "function"}
        whole_call = tool | {"function": {"name": call[0], "arguments": json.dumps(call[1])}}
        message, finish = message | {"content": None, "tool_calls": [whole_call]}, "tool_calls"
        parts = [tool | {"function": {"name": call[0], "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in arguments_of(call)]
        deltas[1:] = [{"tool_calls": [{"index": 0} | part]} for part in parts]
    choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    whole = chat_chunk({}) | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*(event(chat_chunk(delta)) for delta in deltas), event(chat_chunk({}, finish)), b"data: [DONE]\n\n"]


def completions(pieces, call=None):
    def part(text, finish=None):
        choice = {"index": 0, "text": text, "finish_reason": finish, "logprobs": None}
        return {"id": "cmpl-1", "object": "text_completion", "created": 1, "model": "m", "choices": [choice]}

    return part("".join(pieces), "stop"), [*map(event, [*map(part, pieces), part("", "stop")]), b"data: [DONE]\n\n"]


def messages(pieces, call=None):
    block, empty, stop = {"type": "text", "text": "".join(pieces)}, {"text": ""}, "end_turn"
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    if call:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call[0], "input": call[1]}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments_of(call)]
        empty, stop = {"input": {}}, "tool_use"
    whole = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    whole |= {"content": [block], "stop_reason": stop, "usage": {"input_tokens": 1, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]
    return whole, [event(each, named=True) for each in events]


def _message_item(pieces):
    part = {"type": "output_text", "text": "".join(pieces), "annotations": [], "logprobs": []}
    item = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "status": "completed"}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return item | {"content": [part]}, [
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **place, "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []} for piece in pieces),
        {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []},
        {"type": "response.content_part.done", **place, "part": part},
    ]


def _call_item(call):
    item = {"id": f"fc_{uuid.uuid4().hex}", "type": "function_call", "call_id": f"call_{uuid.uuid4().hex}"}
    item |= {"name": call[0], "arguments": json.dumps(call[1]), "status": "completed"}
    place = {"item_id": item["id"], "output_index": 0}
    return item, [
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"arguments": ""}},
        *({"type": "response.function_call_arguments.delta", **place, "delta": each} for each in arguments_of(call)),
        {"type": "response.function_call_arguments.done", **place, "name": call[0], "arguments": item["arguments"]},
    ]


def responses(pieces, call=None, **echoed):
    item, inner = _call_item(call) if call else _message_item(pieces)
    whole = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": 1, "status": "completed"}
    whole |= {"model": "m", "output": [item], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    whole |= echoed
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        *inner,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event(each | {"sequence_number": number}, named=True) for number, each in enumerate(events)]


APIS = {
    "/v1/chat/completions": chat,
    "/v1/completions": completions,
    "/v1/messages": messages,
    "/v1/responses": responses,
}


def streaming(chunks, pause=0):
    """A response that sends each chunk by itself. An exception among them drops the connection."""

    async def body():
        for chunk in chunks:
            await asyncio.sleep(pause)
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    return StreamingResponse(body(), media_type="text/event-stream")


class Upstream:
    """An ASGI app that says `pieces`, with `pause` seconds between them, or answers `respond(received)`.

    With `call` set to a tool's name and arguments, the next answer is that call.
    """

    def __init__(self):
        self.reset()

    def reset(self):
        self.received, self.pieces, self.pause, self.respond = [], ["It is ", "four."], 0, None
        self.call = None

    @property
    def everything(self):
        """All the bodies so far, as one text."""
        return b"\n".join(each.raw for each in self.received).decode()

    async def __call__(self, scope, receive, send):
        assert scope["type"] == "http"
        request = Request(scope, receive)
        got = Received(request.method, scope["path"], request.url.query, dict(request.headers), await request.body())
        self.received.append(got)
        await (self.respond or self.usual)(got)(scope, receive, send)

    def usual(self, got):
        if got.path not in APIS:
            return JSONResponse(
                {"object": "list", "data": [{"id": "m", "object": "model", "created": 1, "owned_by": "x"}]}
            )
        call, self.call = self.call, None
        echoed = {"text": got.json["text"]} if got.path == "/v1/responses" and "text" in got.json else {}
        whole, events = APIS[got.path](self.pieces, call, **echoed)
        return streaming(events, self.pause) if got.json.get("stream") else JSONResponse(whole)
