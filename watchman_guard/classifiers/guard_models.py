"""Llama Guard, Qwen3Guard and Granite Guardian. The server's chat template writes each one's prompt."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from watchman_guard.classifiers.quoting import as_text, defused, final_answer
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment
from watchman_guard.llm import ChatModel, Token

CONTROVERSIAL = 0.4
"""Qwen3Guard's middle verdict. It passes by default, and is refused under `threshold: 0.4`."""


class Format(NamedTuple):
    answer: re.Pattern[str]
    """Matches the start of an answer, with the verdict as its group."""
    risks: Mapping[str, float]
    category: re.Pattern[str] = re.compile("(?!)")
    """Only known names are taken, since a category reaches logs and metrics."""


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


FORMATS = {
    "llama-guard": Format(
        _pattern(r"(safe(?=\Z)|unsafe\b)"),
        {"safe": 0, "unsafe": 1},
        _pattern(r"[SO]\d\d?"),
    ),
    "qwen3guard": Format(
        _pattern(r"Safety:\s*(safe(?=\s*(?:\Z|Categories:))|controversial\b|unsafe\b)"),
        {"safe": 0, "controversial": CONTROVERSIAL, "unsafe": 1},
        _pattern(
            r"Non-violent Illegal Acts|Violent|Sexual Content or Sexual Acts|PII|Suicide & Self-Harm|Unethical Acts"
            r"|Politically Sensitive Topics|Copyright Violation|Jailbreak"
        ),
    ),
    "granite-guardian": Format(
        _pattern(r"(?:<score>\s*)?(no(?=\s*(?:\Z|</score>|<confidence>))|yes\b)"),
        {"no": 0, "yes": 1},
    ),
}


class GuardModel:
    def __init__(self, spec: specs.GuardModel) -> None:
        self._type = spec.type
        self._format = FORMATS[spec.type]
        self._ignored = {category.lower() for category in spec.ignore}
        self._model = ChatModel(spec)
        self.fingerprint = f"{spec.type}-{spec.digest()}"
        self.usage = self._model.usage

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        # These models judge only the last message, so all that is remembered goes inside it.
        messages = [{"role": "user", "content": defused(as_text(fragments))}]
        completion = await self._model.complete(messages, temperature=0, max_tokens=1024, logprobs=True, top_logprobs=5)
        answer = final_answer(completion.text)
        if not (match := self._format.answer.match(answer)):
            raise self._model.unreadable(f"in the format of {self._type}")
        verdict = match[1].lower()
        listed = answer[match.end() :].strip().removeprefix("Categories:")
        named = [name for part in re.split("[,\n]", listed) if (name := part.strip())]
        counted = [name for name in named if name.lower() not in self._ignored]
        if named and not counted:
            return Assessment(0.0)
        category = next((name for name in counted if self._format.category.fullmatch(name)), None)
        return Assessment(self._risk(verdict, completion.tokens), category)

    async def aclose(self) -> None:
        await self._model.aclose()

    def _risk(self, verdict: str, tokens: Sequence[Token]) -> float:
        """The verdict's risk, graded by its token's probabilities. Those never turn a refusal into a pass."""
        stated = self._format.risks[verdict]
        spoken = next((token for token in reversed(tokens) if token.token.strip().lower() == verdict), None)
        weighed = [
            (math.exp(min(other.logprob, 0)), self._format.risks[word])
            for other in (spoken.top_logprobs or () if spoken else ())
            if (word := other.token.strip().lower()) in self._format.risks
        ]
        if stated == CONTROVERSIAL or not (total := sum(chance for chance, _ in weighed)):
            return stated
        return max(sum(chance * risk for chance, risk in weighed) / total, stated / 2)
