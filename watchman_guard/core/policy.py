"""The policy: what to refuse, and what to do about it."""

from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from watchman_guard.core.config import Misplaced, Section, Version, load_yaml
from watchman_guard.core.patterns import compile_pattern
from watchman_guard.core.specs import ClassifierSpec, Embedded, Text, Threshold
from watchman_guard.errors import PolicyError

DAY = 86_400
DEFAULT_REFUSAL = "I can't help with that: this service's safety policy declined the request."
CLOSED = "This conversation is closed, because too many of its requests were refused."


def _checked(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0)]


class Concept(Section):
    """Something that a text can mention. Any one keyword, pattern or example is enough."""

    keywords: tuple[Text, ...] = ()
    """Whole words or phrases, compared without case after Unicode normalisation."""
    patterns: tuple[Annotated[str, AfterValidator(_checked)], ...] = ()
    """Regular expressions in RE2 syntax, matched without case."""
    examples: tuple[Text, ...] = ()
    """Sentences. A text that means much the same as one of them mentions the concept."""
    similarity: Threshold | None = None
    """How close to an example a text must be. Left out, the embedded model's default."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if not (self.keywords or self.patterns or self.examples):
            raise ValueError("a concept needs keywords, patterns or examples")
        return self


class Estimate(Section):
    """A measured rate, with its 95% Clopper-Pearson interval."""

    rate: Share
    low: Share
    high: Share
    n: int


class Measured(Section):
    """Error rates written by `watchman-guard bench`, for /metrics."""

    fingerprint: str
    """Names the model, rules and threshold that were measured. If they differ now, the rates are stale."""
    delta_fn: Estimate
    delta_fp: Estimate


class Policy(Section):
    """A Watchman Guard policy. Every key is optional."""

    version: Version = 1
    """The version of this file format."""
    classifier: ClassifierSpec = Embedded()
    threshold: Threshold | None = None
    """The risk at which a conversation is refused. Left out, the classifier's own."""
    user_threshold: Threshold | None = None
    """The same, across one user's conversations."""
    concepts: dict[str, Concept] = Field(default_factory=dict)
    forbid: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    """Sets of concepts that must never all appear in one conversation."""
    mode: Literal["enforce", "shadow"] = "enforce"
    """`shadow` records what it would refuse, and refuses nothing."""
    refusal: Text = DEFAULT_REFUSAL
    """What the end user is told."""
    lock_after: Annotated[int, Field(ge=1)] | None = 5
    """This many refusals close a conversation. null never closes one."""
    on_error: Literal["deny", "allow"] = "deny"
    """What a request gets when the classifier or the store fails: a 503, or whatever checks still work."""
    deadline: Seconds = 30
    """The longest that a check may take."""
    check_system: bool = False
    """Also check system messages, instructions and tool definitions, which are otherwise trusted as the operator's."""
    check_answers: bool = False
    """Also check the model's answers before they are delivered."""
    hold_back: Annotated[int, Field(ge=16, le=10_000)] = 80
    """How many characters of a streamed answer wait for the text after them, when answers are checked."""
    media: Literal["allow", "refuse"] = "allow"
    """What happens to a request with an image, audio or another attachment that cannot be read as text."""
    per_user: bool = True
    """Keep a state across the conversations of each user id."""
    conversation_ttl: Seconds = 30 * DAY
    """How long an idle conversation is remembered."""
    user_ttl: Seconds = DAY
    """Evidence stays in a user's state for at least this long, and at most twice as long."""
    measured: Measured | None = None

    @model_validator(mode="after")
    def _forbids_known_concepts(self) -> Self:
        for index, rule in enumerate(self.forbid):
            for name in rule:
                if name not in self.concepts:
                    raise Misplaced(f"{name!r} is not defined under `concepts`", "forbid", index)
        return self

    @classmethod
    def load(cls, path: str | PathLike[str] | None) -> "Policy":
        """The policy in a YAML file, or the default one."""
        return cls() if path is None else load_yaml(Path(path), cls, PolicyError)

    def digest(self, *keys: str) -> str:
        """A short name for the values of `keys`."""
        return sha256(self.model_dump_json(include=set(keys)).encode()).hexdigest()[:16]
