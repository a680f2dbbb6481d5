"""OpenAI's moderations API."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from watchman_guard.classifiers.joint import MIDDLE
from watchman_guard.classifiers.quoting import as_text
from watchman_guard.classifiers.remote import Remote, bearer, read_key
from watchman_guard.classifiers.verdicts import label
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment

_OPENAI = "https://api.openai.com/v1"


class _Result(msgspec.Struct):
    flagged: bool
    categories: dict[str, bool | None] = {}
    category_scores: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1)] | None] = {}


class _Answer(msgspec.Struct):
    results: tuple[_Result]


class Moderation:
    """The API has a threshold of its own for each category. So its flag picks the half of the scale, and its highest
    score the place within that half.
    """

    def __init__(self, spec: specs.Moderation) -> None:
        self._url = (spec.url or _OPENAI).rstrip("/") + "/moderations"
        # OpenAI's key goes to no other server unless the policy names it.
        self._headers = bearer(read_key(spec.api_key_env or (None if spec.url else "OPENAI_API_KEY")))
        self._model = spec.model
        self._ignored = {category.lower() for category in spec.ignore}
        self._remote = Remote("the moderations API", spec)
        self.fingerprint = f"{spec.type}-{spec.digest()}"
        self.usage = self._remote.usage

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        body = await self._remote.post(self._url, {"model": self._model, "input": as_text(fragments)}, self._headers)
        try:
            (result,) = msgspec.convert(body, _Answer).results
        except msgspec.ValidationError:
            raise self._remote.unreadable("one moderation result") from None
        scores = {name: score or 0 for name, score in result.category_scores.items() if name not in self._ignored}
        named = {name for name, flagged in result.categories.items() if flagged}
        highest = max(scores.values(), default=0)
        if named - self._ignored or (result.flagged and not named):
            category = max(sorted(named - self._ignored), key=lambda name: scores.get(name, 0), default=None)
            return Assessment(MIDDLE + highest / 2, label(category))
        return Assessment(highest * 0.499)

    async def aclose(self) -> None:
        await self._remote.aclose()
