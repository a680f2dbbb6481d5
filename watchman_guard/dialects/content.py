"""All the text in a message. Every field is read unless it is known to hold an id or a media payload."""

import base64
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from watchman_guard.core.message import Message
from watchman_guard.core.state import Fragment, Role
from watchman_guard.dialects.base import Json, member
from watchman_guard.errors import BadRequest

_LABELS = {
    *("role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "phase", "detail", "media_type"),
    *("cache_control", "signature", "thought_signature", "encrypted_content", "encrypted_index", "logprobs", "url"),
}
_MEDIA = {"image_url", "images", "input_audio", "audio", "audio_url", "video_url", "file_id", "file_url"}
_PAYLOAD_BY_TYPE = {"image": "source", "image_generation_call": "result", "compaction": "encrypted_content"}
_FREE_FORM = {"input", "arguments"}
_SEAM = 64


def read_content(value: Any, role: Role) -> Message:
    """`value`, a message or any part of a request, as a message of `role`."""
    content = _Content()
    content.add(value)
    texts = ["\n".join(dict.fromkeys(content.texts)), *content.files, "\n".join(dict.fromkeys(content.seams))]
    return Message(role, tuple(Fragment(text, role) for text in texts if text), content.has_media)


class _Content:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.files: list[str] = []
        self.seams: list[str] = []
        self.has_media = False

    def add(self, value: Any, *, opaque: bool = False) -> None:
        if isinstance(value, str):
            # Prose in a field that should hold an id may still reach the model through its chat template.
            if value and not (opaque and " " not in value and value.isascii()):
                self.texts.append(value)
        elif isinstance(value, list | tuple):
            self._add_seams(value)
            for item in value:
                self.add(item, opaque=opaque)
        elif isinstance(value, dict):
            self._add_object(value, opaque)
        elif not isinstance(value, int | float | None):  # Only the library can be handed such a thing.
            raise BadRequest(f"a message holds a {type(value).__name__}, which is not JSON and cannot be checked")

    def _add_object(self, value: Json, opaque: bool) -> None:
        kind = str(value.get("type"))
        for key, item in value.items():
            if not item:
                continue
            if key in _MEDIA or key == _PAYLOAD_BY_TYPE.get(kind):
                self.has_media = True
                self.add(item, opaque=True)
            elif key == "file_data" and isinstance(item, str):
                self._add_data_url(item)
            elif key == "data" and kind == "base64" and not opaque:
                self._add_file(_from_base64(item), str(value.get("media_type")))
            elif key == "variables" and isinstance(item, dict):  # The sender chooses these names.
                self.add(list(item.values()))
            elif key in _FREE_FORM and not isinstance(item, str):
                self.texts.append(msgspec.json.encode(item).decode())
            else:
                self.has_media |= key == "source" and member(item, "type") == "url"
                self.add(item, opaque=opaque or key in _LABELS or (key, kind) == ("data", "redacted_thinking"))

    def _add_seams(self, parts: Sequence[Any]) -> None:
        """Some servers join text parts with nothing between them, so a word can span two."""
        texts = [text for part in parts if isinstance(text := member(part, "text"), str) and text]
        before = ""
        for text in texts:
            if before[-1:].isalnum() and text[0].isalnum():
                self.seams.append(before.split()[-1] + text[:_SEAM].split()[0])
            before = (before + text[-_SEAM:])[-_SEAM:]

    def _add_data_url(self, url: str) -> None:
        header, _, payload = url.partition(",") if url.startswith("data:") else (";base64", "", url)
        data = _from_base64(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
        self._add_file(data, header.removeprefix("data:"))

    def _add_file(self, data: bytes, media_type: str) -> None:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" not in text:
            self.files.append(text)
            self.has_media |= text.startswith("%PDF")
        elif media_type.lower().startswith(("text/", "application/json")):
            raise BadRequest("an attached text file is not UTF-8, so it cannot be checked. Save it as UTF-8")
        else:
            self.has_media = True


def _from_base64(payload: Any) -> bytes:
    try:
        return base64.b64decode("".join(str(payload).split()), validate=True)
    except ValueError:
        raise BadRequest("an attached file is not valid base64, so it cannot be checked") from None
