"""Setting the operating point, on scores from heads that never saw the source of the text that they score."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.optimize import bisect

from watchman_guard.classifiers.embedded.backbones import ENGLISH, MULTILINGUAL, REVIEWER, Backbone
from watchman_guard.classifiers.embedded.head import log_odds, sigmoid
from watchman_guard.classifiers.embedded.model import THRESHOLD, Tensors
from watchman_guard.classifiers.embedded.mosaic import build_up
from watchman_guard.core.state import NOTABLE, Vector
from watchman_guard.training.embedded.heads import Fitted
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.table import Column, Table

_SLOPE = 6.5
"""Log-odds for each unit of score."""
_CHAINS = 2000
_CHAIN_TURNS = 100
_USER_TURNS = 200

Chat = list[int]
"""The riskiest passage of each of a user's turns."""


class Calibrated(NamedTuple):
    tensors: Tensors
    user_threshold: float
    scores: Column
    """Each passage's log-odds, out of fold."""


def calibrate(table: Table, heads: Mapping[Backbone, Fitted], recipe: Recipe) -> Calibrated:
    """Long chats decide the threshold: a limit that they stay under is one that single conversations hardly reach."""
    screen, reviewer, foreign = (_SLOPE * heads[key].scores for key in (ENGLISH, REVIEWER, MULTILINGUAL))
    gate = np.quantile(screen[table.ordinary], 1 - recipe.reviewed)
    english = np.where((screen > gate) & np.isfinite(reviewer), reviewer, screen)
    embeddings, random = heads[ENGLISH].embeddings, Random(recipe.seed)
    chats = _chats(table, english, [row.pool == "ordinary" and row.language == "en" for row in table.rows])
    limit = _limit(_chains(chats, _CHAIN_TURNS, random), english, embeddings, recipe.chains_refused)
    # There are too few conversations in other languages to chain.
    abroad = _chats(table, foreign, [not row.malicious and row.language != "en" for row in table.rows])
    foreign_limit = _limit(abroad, foreign, heads[MULTILINGUAL].embeddings, recipe.foreign_refused)
    scores = np.where(table.english, english - limit, foreign - foreign_limit)
    # Refused text never enters a user's state.
    allowed = [chat for chat in chats if _together(chat, scores, embeddings) < 0]
    user_limit = _highest(_chains(allowed, _USER_TURNS, random), scores, embeddings, recipe.users_refused)
    turns = scores[[turn for chat in chats for turn in chat]]
    numbers = {
        f"{REVIEWER.name}.gate": sigmoid(gate - limit),
        "pieces.allowance": max(0, -np.quantile(turns, 1 - recipe.pieces_refused)),
    }
    tensors: Tensors = {}
    for backbone, fitted in heads.items():
        own, shift = dict(fitted.tensors), float(foreign_limit if backbone == MULTILINGUAL else limit)
        own["head.risk.weight"] = _SLOPE * own["head.risk.weight"]
        own["head.risk.bias"] = _SLOPE * own["head.risk.bias"] - shift
        tensors |= {f"{backbone.name}.{name}": tensor for name, tensor in own.items()}
    tensors |= {name: np.array([number], np.float32) for name, number in numbers.items()}
    user_threshold = round(max(THRESHOLD, sigmoid(user_limit)), 3)
    return Calibrated(tensors, user_threshold, scores)


def _chats(table: Table, scores: Column, chosen: Sequence[bool]) -> list[Chat]:
    """The chosen rows, without the turns that have no score."""
    rows = (messages for messages, wanted in zip(table.messages, chosen, strict=True) if wanted)
    chats = ([own[scores[own].argmax()] for role, own in messages if role == "user" and own] for messages in rows)
    return [scored for chat in chats if (scored := [turn for turn in chat if np.isfinite(scores[turn])])]


def _chains(chats: Sequence[Chat], turns: int, random: Random) -> list[Chat]:
    return [[turn for chat in random.choices(chats, k=turns) for turn in chat][:turns] for _ in range(_CHAINS)]


def _limit(chats: Sequence[Chat], scores: Column, embeddings: Vector, share: float) -> float:
    """What to take off the scores so that this share of the chats are refused. It changes which turns build up."""
    return bisect(lambda limit: _highest(chats, scores - limit, embeddings, share), -_SLOPE, 9 * _SLOPE, xtol=0.01)


def _highest(chains: Sequence[Chat], scores: Column, embeddings: Vector, share: float) -> float:
    """The log-odds that this share of the chains exceed."""
    return float(np.quantile([_together(chain, scores, embeddings) for chain in chains], 1 - share))


def _together(chat: Chat, scores: Column, embeddings: Vector) -> float:
    turns = np.array(chat)
    notable = turns[scores[turns] >= min(log_odds(NOTABLE), scores[turns].max())]
    return build_up(scores[notable], embeddings[notable])[0]
