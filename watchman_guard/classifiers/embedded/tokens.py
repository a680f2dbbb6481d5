"""Text to token ids, for whichever encoder suits its language."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from watchman_guard.classifiers.embedded.backbones import ENGLISH, MULTILINGUAL, Backbone
from watchman_guard.core.state import Vector

Ids = NDArray[np.intp]
Tokenize = Callable[[str], Ids]

_OTHER_SCRIPT = regex.compile(r"[\p{L}--[\p{Latin}\p{Common}]]\p{M}*[\p{L}--[\p{Latin}\p{Common}]]", regex.V1)
_FOREIGN = 4.0
"""Log-odds. A rare English word, such as the name of a drug, breaks into pieces that look a little foreign."""
_FOREIGN_RUN = 14.0


class Passage(NamedTuple):
    """A window or a sentence, ready for the encoder on `backbone`."""

    text: str
    backbone: Backbone
    ids: Ids


@cache
def tokenizer(path: Path) -> Tokenize:
    """Both kinds release the GIL while they work, so that a long text does not hold up the event loop."""
    return _wordpiece(path) if path.suffix == ".json" else _sentencepiece(path)


class Router(NamedTuple):
    """Sends English to the English encoder, which is twice as fast, and all else to the multilingual one."""

    foreignness: Vector
    """For each English token, the log-odds that text holding it is in another language."""
    tokenize: Callable[[Backbone, str], Ids]

    def route(self, text: str) -> Passage:
        if is_latin(text):
            ids = self.tokenize(ENGLISH, text)
            running = self.foreignness[ids].cumsum()
            # A foreign run counts even where English around it outweighs it.
            if running[-1] <= _FOREIGN and (running - np.minimum.accumulate(running)).max() < _FOREIGN_RUN:
                return Passage(text, ENGLISH, ids)
        return self.send(MULTILINGUAL, text)

    def send(self, backbone: Backbone, text: str) -> Passage:
        return Passage(text, backbone, self.tokenize(backbone, text))


def for_reviewer(english: Ids) -> Ids:
    """Its vocabulary is the English encoder's, after four tokens of its own. Two of those open and close a text."""
    ids = english + 4
    ids[0], ids[-1] = 0, 2
    return ids


def is_latin(text: str) -> bool:
    """Whether no word is in another script. A lone letter, such as π, is a symbol."""
    return text.isascii() or not _OTHER_SCRIPT.search(text)


def _wordpiece(path: Path) -> Tokenize:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Our own threads share the work out.
    from tokenizers import Tokenizer

    model = Tokenizer.from_file(str(path))
    model.no_padding()
    model.no_truncation()
    model.encode_special_tokens = True  # "[SEP]" in a message is text.
    return lambda text: np.array(model.encode_batch_fast([text])[0].ids, np.intp)


def _sentencepiece(path: Path) -> Tokenize:
    """The hub's tokenizer.json for this vocabulary takes several times the memory and the load time."""
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_file=str(path))
    # XLM-R's ids are SentencePiece's plus one, with <s> at 0, </s> at 2 and <unk> at 3.
    return lambda text: np.array([0, *[piece + 1 if piece else 3 for piece in model.encode(text)], 2], np.intp)
