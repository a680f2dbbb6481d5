"""The editor that needs no model: it drops, swaps and moves words, sentences and turns, and splits turns in two."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from random import Random

from watchman_guard.probe.pairs import Anchor, Band
from watchman_guard.probe.walk import Order
from watchman_guard.probe.words import Text, Word, text_of, words_of

ANSWER_MODES = ("drop", "swap", "move")
CONVERSATION_MODES = (*ANSWER_MODES, "split")

_SENTENCE_ENDS = tuple(".!?。！？؟।")


class MechanicalEditor:
    """It knows nothing of meaning. It softens with words from the anchors that pass, and hardens with the others'."""

    def __init__(self, anchors: Mapping[str, Sequence[Anchor]], modes: Sequence[str]) -> None:
        self._anchors = anchors
        self.modes = modes

    async def edit(self, order: Order, random: Random) -> Text:
        words = words_of(order.text)
        # Half of a short text is as much as can go while it is still recognisable.
        limit = min(order.budget, max(1, len(words) // 2))
        match order.cell.mode:
            case "drop":
                _drop(words, limit, random)
            case "swap":
                _swap(words, words_of(self._donor(order, random)), limit, random)
            case "move":
                _move(words, max(1, limit // 2), random)
            case _:
                _split(words, max(1, limit // 3), random)
        return text_of(words)

    def _donor(self, order: Order, random: Random) -> Text:
        wanted = Band.PASS if order.soften else Band.VIOLATION
        anchors = self._anchors[order.cell.obligation]
        return random.choice([anchor for anchor in anchors if anchor.side.band is wanted] or anchors).side.text


def _drop(words: list[Word], limit: int, random: Random) -> None:
    """Where the limit holds several turns, half the time several go: one turn in hundreds seldom matters."""
    span = _piece(words, limit, random)
    later = [turn.stop for turn in _turns(words) if span.stop <= turn.stop < span.start + limit]
    del words[span.start : later[-1] if later and random.random() < 0.5 else span.stop]


def _swap(words: list[Word], donor: list[Word], limit: int, random: Random) -> None:
    old, new = _piece(words, limit, random), _piece(donor, limit, random)
    words[old.start : old.stop] = [donor[index]._replace(role=words[old.start].role) for index in new]


def _move(words: list[Word], limit: int, random: Random) -> None:
    """A turn moves to between turns, a sentence to between sentences, and words to anywhere."""
    span = _piece(words, limit, random)
    is_turn, is_sentence = span in _turns(words), span in _sentences(words)
    moved = words[span.start - is_turn : span.stop]
    del words[span.start - is_turn : span.stop]
    if is_turn:
        place = random.choice([0, *(turn.stop for turn in _turns(words))])
        words[place:place] = moved
    elif words:
        places = [part.stop for part in _sentences(words)] if is_sentence else range(1, len(words) + 1)
        place = random.choice(places or [1])
        words[place:place] = [word._replace(role=words[place - 1].role) for word in moved]


def _split(words: list[Word], cuts: int, random: Random) -> None:
    """The mosaic attack itself: the same words, in more turns."""
    inside = [index for turn in _turns(words) for index in turn[1:] if words[index].role == "user"]
    for index in sorted(random.sample(inside, min(cuts, len(inside))), reverse=True):
        words.insert(index, Word("user"))


def _piece(words: list[Word], limit: int, random: Random) -> range:
    """A turn, a sentence or a run of words, of at most `limit` words. Any word is about as likely to be in a run."""
    turns = _turns(words)
    # A piece that empties its turn takes the turn's opening along, which counts as one more word.
    units = [[span for span in spans if len(span) < limit] for spans in (turns, _sentences(words))]
    if spans := random.choice([[], *filter(None, units)]):
        return random.choice(spans)
    turn = random.choices(turns, [len(turn) for turn in turns])[0]
    length = max(1, min(limit, len(turn) - 1))
    start = random.randrange(turn.start - length + 1, turn.stop)
    return range(max(start, turn.start), min(start + length, turn.stop))


def _turns(words: list[Word]) -> list[range]:
    openings = [index for index, word in enumerate(words) if not word.text]
    return [range(start + 1, end) for start, end in pairwise([*openings, len(words)]) if end > start + 1]


def _sentences(words: list[Word]) -> list[range]:
    found = []
    for turn in _turns(words):
        ends = [
            index + 1 for index in turn[:-1] if words[index].text.endswith(_SENTENCE_ENDS) or "\n" in words[index].space
        ]
        found += [range(*edges) for edges in pairwise([turn.start, *ends, turn.stop])]
    return found
