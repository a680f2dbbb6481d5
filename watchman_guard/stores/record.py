"""The stored form of a state, and the keys that it is stored under."""

from hashlib import sha256
from typing import Literal

import msgspec
import numpy as np

from watchman_guard.core.state import EMPTY, Excerpt, State
from watchman_guard.errors import StoreError

FORMAT = 1

Kind = Literal["conversation", "user", "response"]


def hashed(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def state_key(kind: Kind, name: str, credential: str) -> str:
    """Ids are scoped under the caller's credential. Both are hashed, so a key has one size and gives neither away."""
    return f"{kind}:{hashed(name)}:{hashed(credential)}"


class Packed(msgspec.Struct, frozen=True, array_like=True):
    concepts: tuple[str, ...] = ()
    vector: bytes | None = None
    """Little-endian float32."""
    excerpts: tuple[Excerpt, ...] = ()

    @classmethod
    def of(cls, state: State) -> "Packed":
        vector = None if state.vector is None else state.vector.astype("<f4", copy=False).tobytes()
        return cls(tuple(sorted(state.concepts)), vector, state.excerpts)

    def unpack(self) -> State:
        if self.vector is None and not (self.concepts or self.excerpts):
            return EMPTY
        vector = None if self.vector is None else np.frombuffer(self.vector, "<f4")
        return State(frozenset(self.concepts), vector, self.excerpts)


class Record(msgspec.Struct, frozen=True):
    format: int
    model: str
    """The fingerprint of the classifier that made the states."""
    concepts: str
    """The fingerprint of the concepts that made them."""
    state: Packed = Packed()
    older: Packed = Packed()
    """For a user: the evidence of the period before the one that began at `since`."""
    since: float = 0
    written: float = 0
    refusals: int = 0
    refused: bool = False
    """For a response: it is one of our refusals, which the provider has never heard of."""
    parent: str | None = None
    """For such a refusal: the last real response before it."""
    owners: tuple[str, ...] = ()
    """The users and conversations whose text it holds, as `kind:hash`, so that erasing one of them erases this too."""


class _Header(msgspec.Struct):
    format: int


encode = msgspec.msgpack.Encoder().encode
_decode_header = msgspec.msgpack.Decoder(_Header).decode
_decode_record = msgspec.msgpack.Decoder(Record).decode


def decode(value: bytes) -> Record:
    try:
        if (found := _decode_header(value).format) != FORMAT:
            raise StoreError(f"a stored state has format {found} and this release reads {FORMAT}: upgrade the proxy")
        return _decode_record(value)
    except msgspec.DecodeError:
        raise StoreError("a stored state is damaged: erase it with `watchman-guard state erase`") from None
