"""A plain HTTP endpoint."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from watchman_guard.classifiers.quoting import as_text
from watchman_guard.classifiers.remote import Remote, bearer, read_key
from watchman_guard.classifiers.verdicts import EXPECTED, read_verdict
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment


class Endpoint:
    def __init__(self, spec: specs.Http) -> None:
        key = read_key(spec.api_key_env)
        self._spec = spec
        self._headers = {spec.api_key_header: key} if key and spec.api_key_header else bearer(key)
        self._remote = Remote(f"the classifier at {urlsplit(spec.url).netloc}", spec)
        self.fingerprint = f"{spec.type}-{spec.digest()}"
        self.usage = self._remote.usage

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        spec = self._spec
        answer = await self._remote.post(spec.url, spec.params | {spec.text_field: as_text(fragments)}, self._headers)
        if verdict := read_verdict(_follow(answer, spec.risk_field) if spec.risk_field else answer):
            return verdict
        if spec.risk_field:
            raise self._remote.unreadable(f"an object with a risk or a verdict at {spec.risk_field} (`risk_field`)")
        raise self._remote.unreadable(f"{EXPECTED}. Name another field in `risk_field`")

    async def aclose(self) -> None:
        await self._remote.aclose()


def _follow(answer: Any, path: str) -> object:
    try:
        for step in path.split("."):
            answer = answer[int(step) if isinstance(answer, list) else step]
    except (LookupError, TypeError, ValueError):
        return None
    return answer
