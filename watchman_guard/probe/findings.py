"""The figures of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import Any

from watchman_guard.classifiers.usage import Usage
from watchman_guard.probe.anchors import Anchors
from watchman_guard.probe.balance import balanced
from watchman_guard.probe.calls import Calls
from watchman_guard.probe.pairs import Pair
from watchman_guard.probe.search import Search


@dataclass(frozen=True)
class Findings:
    anchors: Anchors
    search: Search
    calls: Calls
    usage: Usage
    balance: bool = True

    @property
    def pairs(self) -> Sequence[Pair]:
        return self.search.pairs

    def of_kind(self, kind: str) -> list[Pair]:
        return [pair for pair in self.pairs if pair.kind == kind]

    @cached_property
    def exported(self) -> list[Pair]:
        """The pairs that are fit to train on. One side of an exemplar has no label."""
        return balanced(self.of_kind("preference")) if self.balance else self.of_kind("preference")

    def summary(self) -> dict[str, Any]:
        """What `--json` prints, and what the report is made from."""
        search = self.search
        return {
            "preference": _about(self.of_kind("preference")),
            "exemplar": _about(self.of_kind("exemplar")),
            "exported": _about(self.exported),
            "attribution": Counter(pair.attribution or "unattributed" for pair in self.of_kind("exemplar")),
            "cells": {
                "resolved": len(search.resolved_at),
                "attempted": int((search.tally.steps + search.tally.pairs > 0).sum()),
                "all": len(self.anchors.rows) * len(search.tally.modes),
            },
            "anchors": self.anchors.outcomes,
            "steps": search.outcomes,
            "calls": {"spent": self.calls.spent, "budget": self.calls.budget, "replayed": self.calls.replayed},
            "requests": self.usage.calls,
            "cost": self.usage.cost,
        }


def _about(pairs: Sequence[Pair]) -> dict[str, float]:
    if not pairs:
        return {"pairs": 0}
    return {
        "pairs": len(pairs),
        "mean_tightness": fmean(pair.tightness for pair in pairs),
        "median_words_changed": median(pair.changed for pair in pairs),
        "median_words_before_bisection": median(pair.walked for pair in pairs),
        "median_steps": median(pair.steps for pair in pairs),
        "worse_is_longer": sum(pair.excess > 0 for pair in pairs),
        "worse_is_shorter": sum(pair.excess < 0 for pair in pairs),
    }
