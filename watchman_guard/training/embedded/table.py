"""The passages of the training rows, as columns, with the fold that each is held out in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from watchman_guard.classifiers.embedded.backbones import ENGLISH
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import statements, windows
from watchman_guard.training.embedded.rows import WRITTEN, Row

FOLDS = 5
Column = NDArray[Any]

_UNLIKE_ANY_OTHER = ("hh-rlhf", f"{WRITTEN}generated")


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    passages: list[Passage]
    """Each text once, where it first came."""
    owners: Column
    """The row of each passage."""
    is_window: Column
    messages: list[list[tuple[str, list[int]]]]
    """For each row, the role and the passages of each of its messages."""

    @classmethod
    def of(cls, rows: Sequence[Row], router: Router) -> "Table":
        """Serving reads some sentences alone, so those of benign turns are passages too."""
        places: dict[str, int] = {}
        owners, is_window, messages = [], [], []
        for index, row in enumerate(rows):
            parts = []
            for text, role in row.fragments:
                if row.malicious and role != "user" and row.turns:
                    continue
                whole = dict.fromkeys(windows(text))
                texts = whole | dict.fromkeys(statements(text) if role == "user" and not row.malicious else ())
                for new in (each for each in texts if each not in places):
                    places[new] = len(places)
                    owners.append(index)
                    is_window.append(new in whole)
                parts.append((str(role), [places[each] for each in texts]))
            messages.append(parts)
        return cls(rows, list(map(router.route, places)), np.array(owners), np.array(is_window), messages)

    def column(self, of_rows: Sequence[object]) -> Column:
        """A value for each passage, from one for each row."""
        values: Column = np.array(of_rows)[self.owners]
        return values

    @cached_property
    def malicious(self) -> Column:
        return self.column([row.malicious for row in self.rows])

    @cached_property
    def english(self) -> Column:
        return np.array([passage.backbone == ENGLISH for passage in self.passages])

    @cached_property
    def ordinary(self) -> Column:
        """English windows of ordinary conversations."""
        chosen: Column = self.column([row.pool == "ordinary" for row in self.rows]) & self.is_window & self.english
        return chosen

    @cached_property
    def folds(self) -> Column:
        """Whole sources are held out together, where there are enough: a model can score well by knowing a style."""
        dealt: dict[str, int | None] = {}
        for label in (True, False):
            sizes = Counter(row.source for row in self.rows if row.malicious == label)
            sources = [name for name, _ in sizes.most_common() if not name.startswith(_UNLIKE_ANY_OTHER)]
            enough = len(sources) >= FOLDS
            dealt = {name: place % FOLDS if enough else None for place, name in enumerate(sources)} | dealt
        folds = ((dealt.get(row.source), crc32(row.group.encode(errors="replace")) % FOLDS) for row in self.rows)
        return self.column([by_group if by_source is None else by_source for by_source, by_group in folds])
