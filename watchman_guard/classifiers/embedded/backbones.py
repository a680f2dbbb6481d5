"""The pretrained encoders, fetched from the Hugging Face hub at a pinned commit."""

from pathlib import Path
from typing import NamedTuple

from watchman_guard.errors import ConfigError

HEADS = 12
POSITIONS = 512


class Backbone(NamedTuple):
    name: str
    repository: str
    revision: str
    layers: int
    vocabulary: str
    """The file that the tokenizer is loaded from."""
    is_mpnet: bool = False
    """Otherwise it is a BERT."""

    def fetch(self, filename: str) -> Path:
        """The file's place on disk. As the commit is pinned, a cached file is used with no network call."""
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, filename, revision=self.revision))
        except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
            raise ConfigError(
                f"could not fetch {filename} of {self.repository} from the Hugging Face hub ({type(error).__name__}). "
                "Run `watchman-guard pull` on a machine with a network, and copy the folder that it names here"
            ) from error


ENGLISH = Backbone(
    "english",
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    layers=6,
    vocabulary="tokenizer.json",
)
MULTILINGUAL = Backbone(
    "multilingual",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    layers=12,
    vocabulary="sentencepiece.bpe.model",
)
REVIEWER = Backbone(
    "reviewer",
    "sentence-transformers/all-mpnet-base-v2",
    "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    layers=12,
    vocabulary="tokenizer.json",
    is_mpnet=True,
)
"""Five times as slow as the English encoder. It reads only what that one finds alarming."""
SCREENS = (ENGLISH, MULTILINGUAL)
BACKBONES = (*SCREENS, REVIEWER)
