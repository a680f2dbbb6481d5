"""Validated YAML files whose errors name their line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from watchman_guard.errors import ConfigError


class Section(BaseModel):
    """A part of a configuration file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that is relative to the file that names it."""

Version = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
"""The `version` of a file format. The loader reads it as text, which a Literal does not convert."""

SectionT = TypeVar("SectionT", bound=Section)


class _Loader(yaml.SafeLoader):
    """Reads every scalar but null as text, for the schema to convert: the keywords `no` and `007` stay as typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _as_typed(loader: _Loader, node: yaml.ScalarNode) -> str:
    return loader.construct_scalar(node)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_typed)


class Misplaced(ValueError):
    """Raised by a validator of a whole section, to point at the part of it that is wrong."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


def load_yaml(path: Path, schema: type[SectionT], error: type[ConfigError] = ConfigError) -> SectionT:
    """Read `path` as a `schema`, or raise `error` with one line for each fault."""
    try:
        content = path.read_bytes()
        data = yaml.load(content, _Loader)
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None
    except yaml.MarkedYAMLError as cause:
        line = cause.problem_mark.line + 1 if cause.problem_mark else 1
        raise error(f"{path}, line {line}: not valid YAML: {cause.problem}") from None
    except yaml.YAMLError as cause:
        raise error(f"{path} is not UTF-8 text ({str(cause).splitlines()[0]}). Save it as UTF-8") from None
    if not isinstance(data, dict):
        raise error(f"{path} {'is empty' if data is None else 'must hold `key: value` lines'}")
    try:
        return schema.model_validate(data, context={"folder": path.absolute().parent})
    except ValidationError as cause:
        root = cast(yaml.Node, yaml.compose(content, _Loader))
        raise error("\n".join(_describe(path, root, fault) for fault in cause.errors())) from None


def _describe(path: Path, root: yaml.Node, fault: ErrorDetails) -> str:
    location = (*fault["loc"], *getattr(fault.get("ctx", {}).get("error"), "location", ()))
    line, name = _locate(root, location)
    if fault["type"] == "extra_forbidden":
        problem = f"unknown key {location[-1]!r}" + (f" ({name})" if "." in name else "")
    elif fault["type"] == "missing":
        problem = f"{name or 'the file'} needs the key {location[-1]!r}"
    else:
        problem = f"{name}: " * bool(name) + fault["msg"].removeprefix("Value error, ").replace("tuple", "list")
    return f"{path}, line {line}: {problem}"


def _locate(node: yaml.Node, location: Sequence[str | int]) -> tuple[int, str]:
    """The line and dotted name of the deepest part of `location` that is in the file. Union tags are not."""
    line, names = node.start_mark.line, []
    for step in location:
        children: dict[str | int, tuple[yaml.Node, yaml.Node]] = {}
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {index: (item, item) for index, item in enumerate(node.value)}
        if step in children:
            key, node = children[step]
            line = key.start_mark.line
            names.append(str(step))
    return line + 1, ".".join(names)
