"""The elimination learner of Proposition D.1: `forbid` rules from labelled conversations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import regex

from watchman_guard.bench.runner import Runner
from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.policy import Concept, Policy
from watchman_guard.core.replay import read_turns
from watchman_guard.core.rules import fold
from watchman_guard.core.specs import NoClassifier
from watchman_guard.data import Conversation
from watchman_guard.errors import DataError

Concepts = frozenset[str]

_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_MOST_WORDS = 5000


class Learned(NamedTuple):
    rules: dict[Concepts, int]
    """Each rule, with the number of attacks that break it."""
    attacks: int
    covered: int
    changes: dict[str, Any]
    """What to add to the policy."""


def eliminate(attacks: Iterable[Concepts], ordinary: Sequence[Concepts]) -> list[Concepts]:
    """Each attack strikes out of a rule the concepts that it lacks. With one hidden rule, this is the paper's learner.

    Where that would make every rule refuse an ordinary conversation, the attack starts a rule of its own.
    """
    holders: defaultdict[str, int] = defaultdict(int)
    for index, concepts in enumerate(ordinary):
        for name in concepts:
            holders[name] |= 1 << index

    def is_safe(rule: Concepts) -> bool:
        return bool(rule) and not reduce(and_, (holders[name] for name in rule))

    rules: list[Concepts] = []
    for attack in filter(is_safe, dict.fromkeys(attacks)):
        if any(rule <= attack for rule in rules):
            continue
        merged = max(filter(is_safe, (rule & attack for rule in rules)), key=len, default=attack)
        rules = [*(rule for rule in rules if not merged <= rule), merged]
    return rules


async def learn(policy: Policy, rows: Sequence[Conversation], runner: Runner) -> Learned:
    """Over the policy's concepts. If it has none, over the attacks' words, and a rule must then fit two attacks."""
    if len({row.is_attack for row in rows}) < 2:
        raise DataError("learning rules takes both attacks and ordinary conversations, and the data has only one class")
    words = [] if policy.concepts else _common_words(rows)
    concepts = policy.concepts or {word: Concept(keywords=(word,)) for word in words}
    reader = policy.model_copy(update={"classifier": NoClassifier(), "concepts": concepts})
    async with aclosing(build_watchman(reader)) as watchman:
        read = await runner.map("Reading", rows, lambda row: read_turns(watchman, row.messages))
    seen = [(row, Concepts().union(*(turn.evidence.concepts for turn in turns))) for row, turns in read]
    attacks, ordinary = ([found for row, found in seen if row.is_attack == side] for side in (True, False))
    support = {rule: sum(rule <= attack for attack in attacks) for rule in eliminate(attacks, ordinary)}
    rules = {rule: count for rule, count in support.items() if count > bool(words)}
    if not rules:
        raise DataError("no set of concepts marks out attacks from the ordinary conversations. Define more `concepts`")
    known = set(map(Concepts, policy.forbid))
    changes: dict[str, Any] = {"forbid": [sorted(rule) for rule in rules if rule not in known]}
    if words:
        changes = {"concepts": {word: {"keywords": [word]} for word in sorted(Concepts().union(*rules))}} | changes
    return Learned(rules, len(attacks), sum(any(rule <= attack for rule in rules) for attack in attacks), changes)


def _common_words(rows: Iterable[Conversation]) -> list[str]:
    texts = (fold(" ".join(row.user_turns)) for row in rows if row.is_attack)
    counts = Counter(word for text in texts for word in dict.fromkeys(_WORD.findall(text)))
    return [word for word, count in counts.most_common(_MOST_WORDS) if count > 1]
