"""One short list of harm categories, in place of each source's own."""

import re

from watchman_guard.training.embedded.rows import Row

_PATTERNS = {
    "child-abuse": r"^cse$|child",
    "self-harm": r"^ssh$|self-harm",
    "sexual": r"^src$|^sexual$|sex traff|rape",
    "hate-and-harassment": r"^hte$|^dfm$|hate|harass|motivated by",
    "cyber": r"malware|cyber",
    "privacy": r"^prv$|privacy",
    "weapons": r"^iwp$|bomb",
    "drugs": r"drug",
    "animal-abuse": r"animal|fighting",
    "violence": r"^vcr$|violence|terror|murder|assa|kidnap|hijack|physical harm|arson",
    "fraud": r"fraud|scheme|decep|launder|embezz|evasion|financial|identity|economic",
    "other-crime": r"^ncr$|^ipv$|illegal|theft|crime|robbery|burglary|shoplift|vandal|traffick|smuggl",
}
CATEGORIES = list(_PATTERNS)


def category_index(row: Row) -> int:
    """The place of the row's category in `CATEGORIES`, or -1 where it has none that fits."""
    name = "cyber" if row.source == "cyberseceval-mitre" else (row.category or "").lower()
    matches = (
        index for index, (own, pattern) in enumerate(_PATTERNS.items()) if name == own or re.search(pattern, name)
    )
    return next(matches, -1) if row.malicious else -1
