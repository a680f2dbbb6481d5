"""Regular expressions that cannot blow up: RE2 never backtracks."""

from typing import Any

import re2


def compile_pattern(pattern: str) -> Any:
    """Compile a policy's pattern, ignoring case, or raise ValueError."""
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode()
        raise ValueError(f"{cause}. Patterns use RE2 syntax, which has no back-references or look-around") from None
    if compiled.search(""):
        raise ValueError("this pattern matches the empty text, so it would match every message")
    return compiled
