"""Providers that are not OpenAI-compatible, written from their wire formats, and credentials that are worth nothing."""

import json
import re
import struct
import zlib
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.responses import JSONResponse

from support.upstream import Upstream, event, messages, streaming

CALL = {"city": "Oslo"}


def anthropic(pieces, call, model):
    return messages(pieces, call and ("weather", CALL))


def _frame(kind, payload):
    """A message of AWS's binary event stream."""
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock(pieces, call, model):
    stop = {"stopReason": "tool_use" if call else "end_turn"}
    counts = {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}
    tool, first = {"toolUseId": "t1", "name": "weather"}, {"contentBlockIndex": 0}
    block = {"toolUse": tool | {"input": CALL}} if call else {"text": "".join(pieces)}
    deltas = [{"toolUse": {"input": json.dumps(CALL)}}] if call else [{"text": piece} for piece in pieces]
    frames = [
        _frame("messageStart", {"role": "assistant"}),
        *([_frame("contentBlockStart", first | {"start": {"toolUse": tool}})] if call else []),
        *(_frame("contentBlockDelta", first | {"delta": delta}) for delta in deltas),
        _frame("contentBlockStop", first),
        _frame("messageStop", stop),
        _frame("metadata", counts),
    ]
    return {"output": {"message": {"role": "assistant", "content": [block]}}, **stop, **counts}, frames


def gemini(pieces, call, model):
    def part(content, last=False):
        candidate = {"content": {"role": "model", "parts": [content]}} | ({"finishReason": "STOP"} if last else {})
        counts = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        return {"candidates": [candidate], "usageMetadata": counts, "modelVersion": "m", "responseId": "r1"}

    if call:
        whole = part({"functionCall": {"name": "weather", "args": CALL}}, last=True)
        return whole, [event(whole)]
    parts = [*(part({"text": piece}) for piece in pieces), part({"text": ""}, last=True)]
    return part({"text": "".join(pieces)}, last=True), [*map(event, parts)]


def ollama(pieces, call, model):
    def line(message, done=False):
        ending = {"done_reason": "stop", "prompt_eval_count": 1, "eval_count": 1} if done else {}
        message = {"role": "assistant", "content": ""} | message
        return {"model": model, "created_at": "2025-01-01T00:00:00Z", "message": message, "done": done, **ending}

    said = [{"tool_calls": [{"function": {"name": "weather", "arguments": CALL}}]}] if call else []
    lines = [*map(line, said or [{"content": piece} for piece in pieces]), line({}, done=True)]
    whole = line(said[0] if call else {"content": "".join(pieces)}, done=True)
    return whole, [json.dumps(each).encode() + b"\n" for each in lines]


FORMATS = {
    "/v1/messages": anthropic,
    "rawPredict": anthropic,
    "RawPredict": anthropic,
    "/converse": bedrock,
    "/converse-stream": bedrock,
    "enerateContent": gemini,
    "/api/chat": ollama,
}


class Providers(Upstream):
    """All of them at one address, with Google's token service. With `call`, the answer is a call of `weather`."""

    async def __call__(self, scope, receive, send):
        if scope["path"] == "/token":
            return await JSONResponse({"access_token": "google-token", "expires_in": 3600})(scope, receive, send)
        return await super().__call__(scope, receive, send)

    def answer(self, got):
        """The whole answer, and the chunks of its stream."""
        make = next(make for end, make in FORMATS.items() if got.path.endswith(end))
        return make(self.pieces, self.call, got.json.get("model"))

    def usual(self, got):
        if not got.path.endswith(tuple(FORMATS)):
            return super().usual(got)
        whole, chunks = self.answer(got)
        return streaming(chunks, self.pause) if "stream" in got.path or got.json.get("stream") else JSONResponse(whole)


def dummy_environment(url):
    """Keys for the mocks at `url`, with every search for real credentials turned off."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "test", "client_email": "test@example.invalid"}
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_ACCESS_KEY_ID": "AKIATEST",
        "AWS_SECRET_ACCESS_KEY": "test-CANARY-aws",
        "OLLAMA_API_BASE": f"{url}/not-configured",
        "TEST_PROVIDER_KEY": "test-CANARY-key",
        "TEST_SERVICE_ACCOUNT": json.dumps(account | {"private_key": key.decode(), "token_uri": f"{url}/token"}),
    }


def documented(page):
    """The YAML blocks of a page of the manual."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
