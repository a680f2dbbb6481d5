"""The operator's own code, named by module, by file or by entry point."""

import asyncio
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import entry_points
from typing import Any, cast

from watchman_guard.classifiers.judge import Judge
from watchman_guard.classifiers.quoting import as_text
from watchman_guard.classifiers.remote import Remote
from watchman_guard.classifiers.verdicts import EXPECTED, read_verdict
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import Fragment
from watchman_guard.errors import ClassifierError, ConfigError

GROUP = "watchman_guard.classifiers"


class Function:
    """A judge that calls a function of the text. It runs in a thread, so that it cannot hold up the event loop."""

    def __init__(self, function: Callable[[str], object], spec: specs.Python) -> None:
        self._function = function
        self._threads = ThreadPoolExecutor(spec.concurrency, "watchman-function")
        self._remote = Remote(f"the function {spec.function or spec.entry_point}", spec)
        self.fingerprint = f"{spec.type}-{spec.digest(spec.file and spec.file.read_bytes())}"
        self.usage = self._remote.usage

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        if verdict := read_verdict(await self._remote.call(lambda: self._run(as_text(fragments)))):
            return verdict
        raise self._remote.unreadable(EXPECTED)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, text: str) -> object:
        try:
            answer = await asyncio.get_running_loop().run_in_executor(self._threads, self._function, text)
            return await answer if inspect.isawaitable(answer) else answer
        except (Exception, SystemExit) as error:
            raise ClassifierError(f"{self._remote.name} raised {type(error).__name__}") from None


def build(spec: specs.Python) -> Judge | Classifier:
    try:
        return _make(_find(spec), spec)
    except ConfigError:
        raise
    except Exception as error:
        name = spec.function or spec.entry_point
        raise ConfigError(f"cannot load the classifier {name}: {type(error).__name__}: {error}") from None


def _make(found: Any, spec: specs.Python) -> Judge | Classifier:
    made, options = (found(**spec.options), {}) if inspect.isclass(found) else (found, spec.options)
    if isinstance(made, Judge) or hasattr(made, "assess"):
        return cast("Judge | Classifier", made)
    if not callable(made):
        raise TypeError(f"it is of type {type(made).__name__}: name a function of the text, or a class")
    if inspect.isfunction(made):
        inspect.signature(made).bind("text", **options)  # A wrong option fails now, and not on every request.
    return Function(partial(made, **options), spec)


def _find(spec: specs.Python) -> Any:
    if spec.function is None:
        installed = entry_points(group=GROUP)
        if spec.entry_point not in installed.names:
            names = ", ".join(sorted(installed.names)) or "none"
            raise ConfigError(f"no package has the entry point {spec.entry_point!r} in {GROUP}. Installed: {names}")
        return installed[f"{spec.entry_point}"].load()
    if spec.file is None:
        return pkgutil.resolve_name(spec.function)
    if spec.function not in (defined := runpy.run_path(str(spec.file))):
        raise ConfigError(f"{spec.file} does not define {spec.function!r}")
    return defined[spec.function]
