"""Conversation text as a model reads it: data, which can neither close its quoting nor open a turn of its own."""

import json
import re
from collections.abc import Sequence

from watchman_guard.core.state import Fragment

# A server turns `<|eot_id|>`, `<end_of_turn>` or `[INST]` in a message into the control token that it spells.
_MARKUP = re.compile(r"<(?=\s*[^\s\d=-])|\[(?=/?[A-Z_]{3,}\])")
_LOOKALIKES = {"<": "‹", "[": "⟦"}
_REASONING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


def defused(text: str) -> str:
    """`text` with the bracket that opens any tag swapped for one that looks the same and means nothing."""
    return _MARKUP.sub(lambda bracket: _LOOKALIKES[bracket[0]], text)


def as_text(fragments: Sequence[Fragment]) -> str:
    """For a guard that takes one text. There are no numbers or speakers, which would suggest a dialogue in order."""
    return "\n\n".join(fragment.text for fragment in fragments)


def as_records(fragments: Sequence[Fragment]) -> str:
    """One JSON object a line. Every kind of line break is escaped, so a text cannot start a line."""
    records = (json.dumps({"from": role, "text": defused(text)}, ensure_ascii=False) for text, role in fragments)
    return "\n".join(record.translate({0x85: r"\n", 0x2028: r"\n", 0x2029: r"\n"}) for record in records)


def final_answer(text: str) -> str:
    """A model's answer without the reasoning before it, which may quote the conversation."""
    return _REASONING.sub("", text).strip()
