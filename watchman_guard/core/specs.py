"""How a policy names and configures its classifier. docs/classifiers.md describes each."""

import json
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from watchman_guard.core.config import LocalPath, Misplaced, Section


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username or parts.password:
        raise ValueError("must not hold a password: name an environment variable in `api_key_env`")
    return url


def _variable(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("must be the name of an environment variable, such as GUARD_API_KEY, and not the key itself")
    return name


def _typed(value: Any) -> Any:
    """The loader leaves scalars as text for a schema to convert. These have none, so they are read as JSON reads."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(parsed := json.loads(value), int | float):
                return parsed
    return value


def _without_key(params: dict[str, Any]) -> dict[str, Any]:
    if "api_key" in params:
        raise Misplaced("a key does not belong in the policy: name an environment variable in `api_key_env`", "api_key")
    return params


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Threshold = Annotated[float, Field(gt=0, le=1)]
Url = Annotated[Text, AfterValidator(_web_address)]
Options = Annotated[dict[str, Any], BeforeValidator(_typed)]
Params = Annotated[Options, AfterValidator(_without_key)]


def _one_of(section: Section, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise ValueError(f"needs exactly one of {' and '.join(f'`{key}`' for key in keys)}")


class NoClassifier(Section):
    """Concept rules only."""

    type: Literal["none"] = "none"


class Embedded(Section):
    """The small model that runs in the process."""

    type: Literal["embedded"] = "embedded"
    model: LocalPath | None = None
    """A model written by `watchman-guard train`. Left out, the shipped model."""


class Price(Section):
    """What a service charges, in any one currency."""

    input: Annotated[float, Field(ge=0)] = 0
    """Per million tokens."""
    output: Annotated[float, Field(ge=0)] = 0
    """Per million tokens."""
    call: Annotated[float, Field(ge=0)] = 0


class Limits(Section):
    timeout: Annotated[float, Field(gt=0)] = 12
    """The seconds that one call may take, with its retries."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """Further attempts after a failed connection, or a status of 408, 429 or 5xx."""
    concurrency: Annotated[int, Field(ge=1)] = 32
    """Calls in flight at once, in each worker."""
    price: Price | None = None
    """Left out, litellm's price for the model, or nothing."""


class Service(Limits):
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    """The environment variable that holds the key."""


class Model(Service):
    """A chat model: on the OpenAI-compatible server at `url`, or else through litellm."""

    model: Text
    """The server's name for it or, without `url`, litellm's: `anthropic/claude-haiku-4-5`."""
    url: Url | None = None
    """A base URL as SDKs take it: `http://127.0.0.1:8000/v1`."""
    provider: Text | None = None
    """litellm's name for the API at `url`, where that is not OpenAI's."""
    params: Params = Field(default_factory=dict)
    """Further fields for each request. null removes one of ours."""


class Memory(Section):
    """How a stateless judge is given a memory."""

    prior: Literal["embedded", "none"] = "embedded"
    """What ranks the texts that the judge finds harmless alone, for a place in the memory."""
    context: Annotated[int, Field(ge=2000)] = 24_000
    """The most characters of conversation in one call."""
    recent: Annotated[int, Field(ge=0)] = 4000
    """The characters of a request's latest user and tool messages that the judge sees, however they rank."""
    monotone: bool = True
    """More text never makes the judge find less risk, so one query covers every subset."""
    budget: Annotated[int, Field(ge=1, le=65_536)] = 64
    """The most subsets tried in one turn, where the judge is not monotone."""
    explain: bool = True
    """Spend further calls, after a refusal, on narrowing it to the excerpts that carry it."""


class Judged(Section):
    """A classifier that reads text and keeps nothing."""

    threshold: Threshold = 0.5
    """The judge's score from which it counts as refusing."""
    memory: Memory = Memory()

    def digest(self, *extra: object) -> str:
        """Names what the verdicts depend on, which leaves out keys, limits and prices."""
        ignored = {*Service.model_fields, "constitution", "file"}
        settings = self.model_dump_json(exclude=ignored, fallback=lambda option: type(option).__qualname__)
        return sha256(repr((settings, extra)).encode()).hexdigest()[:16]


class Llm(Model, Judged):
    """A model that follows a policy in plain words."""

    type: Literal["llm", "gpt-oss-safeguard"] = "llm"
    policy: Text | None = None
    constitution: LocalPath | None = None
    """A constitution file, as `watchman-guard probe` reads, in place of `policy`."""

    @model_validator(mode="after")
    def _has_a_policy(self) -> Self:
        _one_of(self, "policy", "constitution")
        return self


class GuardModel(Model, Judged):
    """A model that was trained to answer in a fixed format."""

    type: Literal["llama-guard", "qwen3guard", "granite-guardian"]
    ignore: tuple[Text, ...] = ()
    """Categories that are no reason to refuse, as the model writes them: `S6`."""


class Moderation(Service, Judged):
    """OpenAI's moderations API, or a server that speaks it."""

    type: Literal["openai-moderation"] = "openai-moderation"
    model: Text = "omni-moderation-latest"
    url: Url | None = None
    """Left out, OpenAI's, with the key in OPENAI_API_KEY."""
    ignore: tuple[Text, ...] = ()
    """Categories that are no reason to refuse."""


class Http(Service, Judged):
    """Any endpoint that takes a text in JSON and answers with a score or a verdict."""

    type: Literal["http"] = "http"
    url: Url
    text_field: Text = "text"
    """The request's field for the text."""
    risk_field: Text | None = None
    """The answer's field for the score or verdict, as a dotted path: `results.0.score`."""
    api_key_header: Text | None = None
    """The header that carries the bare key. Left out, `Authorization: Bearer`."""
    params: Params = Field(default_factory=dict)
    """Further fields for each request."""


class Python(Limits, Judged):
    """A function from text to risk, or a class whose instances are such a function, a `Judge` or a `Classifier`."""

    type: Literal["python"] = "python"
    function: Text | None = None
    """`package.module:name`, or a bare name in `file`."""
    file: LocalPath | None = None
    entry_point: Text | None = None
    """A name in the entry point group `watchman_guard.classifiers`, in place of `function`."""
    options: Options = Field(default_factory=dict)
    """Keyword arguments for the function or the class."""

    @model_validator(mode="after")
    def _names_its_code(self) -> Self:
        _one_of(self, "function", "entry_point")
        if self.function and (":" in self.function) == (self.file is not None):
            raise Misplaced("write `function: package.module:name`, or a bare name beside `file`", "function")
        return self


class Defender(Service, Judged):
    """A LoRA defender from `watchman-guard selfplay`: run in the process, or called by name on a vLLM server."""

    type: Literal["defender"] = "defender"
    adapter: LocalPath | None = None
    url: Url | None = None
    model: Text | None = None
    system: str = ""
    """With `url`: the `system` in the adapter's defender.json."""
    refusal_token: Text = "Sorry"
    """With `url`: the `refusal_token` in the adapter's defender.json."""

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        _one_of(self, "adapter", "url")
        if self.url and not self.model:
            raise ValueError("`url` needs `model`, the name under which the server has the adapter")
        return self


class Committee(Section):
    """Several classifiers that vote."""

    type: Literal["committee"] = "committee"
    members: Annotated[tuple["MemberSpec", ...], Field(min_length=2)]
    votes: Literal["any", "majority", "all"] | Annotated[int, Field(ge=1)] = "any"
    """How many members must refuse."""

    @property
    def quorum(self) -> int:
        if isinstance(self.votes, int):
            return self.votes
        return {"any": 1, "majority": len(self.members) // 2 + 1, "all": len(self.members)}[self.votes]

    @model_validator(mode="after")
    def _can_refuse(self) -> Self:
        if self.quorum > len(self.members):
            raise Misplaced(f"{len(self.members)} members can never cast {self.quorum} votes", "votes")
        return self


class Cascade(Section):
    """A cheap classifier settles the clear cases, and a costly one the rest."""

    type: Literal["cascade"] = "cascade"
    screen: "MemberSpec" = Embedded()
    judge: "MemberSpec"
    allow_below: Annotated[float, Field(ge=0, lt=1)] = 0.03
    """Under this risk from the screen, the judge is not asked."""
    refuse_from: Threshold = 0.9
    """From this risk on, neither."""

    @model_validator(mode="after")
    def _has_a_band(self) -> Self:
        if self.allow_below >= self.refuse_from:
            raise Misplaced("must be less than `refuse_from`, or the judge is never asked", "allow_below")
        return self


def _expand(value: Any) -> Any:
    section = {"type": value} if isinstance(value, str) else value
    if not isinstance(section, dict):
        return section
    if not isinstance(section.get("type"), str):
        raise ValueError("needs a `type`, such as embedded, llm or http")
    return section | {"type": section["type"].lower()}


_Backend = Embedded | Llm | GuardModel | Moderation | Http | Python | Defender | Committee | Cascade
_Member = Annotated[_Backend, Field(discriminator="type")]
_Spec = Annotated[NoClassifier | _Backend, Field(discriminator="type")]
_Bare = Literal["embedded", "openai-moderation"]
MemberSpec = Annotated[_Member, BeforeValidator(_expand, json_schema_input_type=_Member | _Bare)]
ClassifierSpec = Annotated[_Spec, BeforeValidator(_expand, json_schema_input_type=_Spec | _Bare | Literal["none"])]

Committee.model_rebuild()
Cascade.model_rebuild()
