"""What happens on each route under /v1. A route that is not listed is refused, since it might carry a prompt."""

import re
from typing import Literal, NamedTuple

from watchman_guard.dialects import chat, completions, messages, responses
from watchman_guard.dialects.base import Dialect

Treatment = Literal["guard", "check", "guardrail", "retrieve", "create conversation", "read items", "relay", "refuse"]


class Route(NamedTuple):
    treatment: Treatment
    dialect: Dialect = chat
    """Whose shapes its answers and errors take."""
    response_id: str | None = None


_ID = r"[\w-][\w.:@+=-]*"  # No segment starts with a dot, so none can climb to another route.
_EXACT = {
    ("POST", "/chat/completions"): Route("guard", chat),
    ("POST", "/completions"): Route("guard", completions),
    ("POST", "/responses"): Route("guard", responses),
    ("POST", "/messages"): Route("guard", messages),
    ("POST", "/check"): Route("check"),
    ("POST", "/beta/litellm_basic_guardrail_api"): Route("guardrail"),
    ("POST", "/conversations"): Route("create conversation"),
    ("POST", "/embeddings"): Route("relay"),
    ("POST", "/moderations"): Route("relay"),
    ("POST", "/responses/input_tokens"): Route("relay"),
    ("POST", "/messages/count_tokens"): Route("relay", messages),
}
_PATTERNS: list[tuple[re.Pattern[str], Treatment]] = [
    (re.compile(rf"GET /models(?:/{_ID})*"), "relay"),
    (re.compile(rf"GET /responses/(?P<id>{_ID})"), "retrieve"),
    (re.compile(rf"POST /responses/(?P<id>{_ID})/cancel"), "retrieve"),
    (re.compile(rf"GET /responses/{_ID}/input_items"), "read items"),
    (re.compile(rf"GET /conversations/{_ID}/items(?:/{_ID})?"), "read items"),
    (re.compile(rf"GET /conversations/{_ID}"), "relay"),
    (re.compile(rf"DELETE /(?:responses/{_ID}|conversations/{_ID}(?:/items/{_ID})?)"), "relay"),
    (re.compile(rf"OPTIONS (?:/{_ID})*"), "relay"),
]


def find_route(method: str, path: str) -> Route:
    """`path` is what follows the prefix."""
    if route := _EXACT.get((method, path)):
        return route
    for pattern, treatment in _PATTERNS:
        if match := pattern.fullmatch(f"{method} {path}"):
            return Route(treatment, responses if treatment == "retrieve" else chat, match.groupdict().get("id"))
    return Route("refuse", messages if path.startswith("/messages") else chat)
