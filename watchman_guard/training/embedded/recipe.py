"""Everything that decides a training run. The defaults are the shipped model's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    steps: int = 1000
    """For each head or adapter."""
    batch: int = 256

    width: int = 256
    """Of a head's hidden layer."""
    dropout: float = 0.2
    """The share of an embedding that is hidden from a head at each step."""
    decay: float = 0.5
    trusted: float = 0.65
    """A malicious label has its full weight where a head that never saw its source gives it this score."""
    hard: float = 0.15
    """The share of benign passages, those that the English encoder finds most alarming, that count in full."""
    easy: float = 0.2
    """How much the others count. They count a quarter as much for the reviewer, which seldom meets them."""

    suspected: float = 0.04
    """The share of benign windows that the first pass always sends on."""
    cleared: float = 0.88
    """The share of ordinary English windows that it clears."""
    lost: float = 0.02
    """It clears fewer, if it would otherwise clear more than this share of the attacks that the heads catch."""
    reviewed: float = 0.025
    """The share of ordinary English windows that the reviewer reads."""

    chains_refused: float = 0.03
    """Of ordinary conversations chained to 100 turns. The aim is 5%: pieces and other languages take the rest."""
    pieces_refused: float = 0.003
    """Of ordinary turns, if they came in pieces."""
    foreign_refused: float = 0.007
    """Of benign conversations in other languages, about half of which are look-alikes."""
    users_refused: float = 0.005
    """Of users with 200 ordinary turns, by the state across their conversations."""


ADAPTING = Recipe(steps=120, batch=48)
"""For going on from the shipped model with a team's data."""
