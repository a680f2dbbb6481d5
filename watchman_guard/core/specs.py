"""How a policy names and configures its classifier."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from watchman_guard.core.config import LocalPath, Section


class NoClassifier(Section):
    """Concept rules only."""

    type: Literal["none"] = "none"


class Embedded(Section):
    """The small model that runs in the process."""

    type: Literal["embedded"] = "embedded"
    model: LocalPath | None = None
    """A folder written by `watchman-guard train`. Left out, the shipped model."""


def _expand(value: Any) -> Any:
    return {"type": value.lower()} if isinstance(value, str) else value


_Spec = Annotated[NoClassifier | Embedded, Field(discriminator="type")]
ClassifierSpec = Annotated[_Spec, BeforeValidator(_expand, json_schema_input_type=_Spec | Literal["none", "embedded"])]
