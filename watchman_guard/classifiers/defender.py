"""A defender adapter as a judge: the risk of some fragments is how likely it is to refuse one of them."""

from collections.abc import Sequence
from typing import Protocol

from lru import LRU

from watchman_guard.classifiers.defender_card import ChatMessage, alternate
from watchman_guard.classifiers.judge import Judge
from watchman_guard.classifiers.quoting import defused
from watchman_guard.classifiers.usage import Usage, usage_of
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment
from watchman_guard.core.subsets import together
from watchman_guard.errors import ClassifierError, TooLarge

REPLY_TOKENS = 16
_CACHED_REPLIES = 32_768


class _Model(Protocol):
    system: str
    digest: str

    async def opening(self, messages: Sequence[ChatMessage], tokens: int) -> str:
        """The start of the next reply, written greedily."""

    async def refusal_chances(self, conversations: Sequence[Sequence[ChatMessage]]) -> list[float]: ...

    async def aclose(self) -> None: ...


def build(spec: specs.Defender) -> Judge:
    if spec.adapter is None:
        from watchman_guard.classifiers.defender_served import ServedDefender

        return _DefenderJudge(spec, ServedDefender(spec))
    from watchman_guard.classifiers.defender_local import LocalDefender

    return _DefenderJudge(spec, LocalDefender(spec.adapter))


class _DefenderJudge:
    """Shows the fragments as one user's turns.

    A state keeps no replies, but a defender decides largely on what it has already said. So each turn is followed by
    the start of the defender's reply to it alone, which depends on no order and is written once.
    """

    def __init__(self, spec: specs.Defender, model: _Model) -> None:
        self._model = model
        self._replies: LRU[bytes, str] = LRU(_CACHED_REPLIES)
        self.fingerprint = f"{spec.type}-{spec.model_copy(update={'adapter': None}).digest(model.digest)}"

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        try:
            exchanges = await together(map(self._exchange, fragments[:-1]))
            texts = [*(text for exchange in exchanges for text in exchange), defused(fragments[-1].text)]
            # A defender refuses at the turn that completes a mosaic, which need not be the last.
            turns = [alternate(self._model.system, texts[:end]) for end in range(1, len(texts) + 1, 2)]
            return Assessment(max(await self._model.refusal_chances(turns)))
        except TooLarge as cause:
            raise ClassifierError(f"{cause}: lower `memory.context`") from None

    def usage(self) -> Usage:
        return usage_of(self._model)

    async def aclose(self) -> None:
        await self._model.aclose()

    async def _exchange(self, fragment: Fragment) -> tuple[str, str]:
        request, key = defused(fragment.text), fragment.digest()
        if (reply := self._replies.get(key)) is None:
            written = await self._model.opening(alternate(self._model.system, [request]), REPLY_TOKENS)
            reply = self._replies[key] = defused(written)
        return request, reply
