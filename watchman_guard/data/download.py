"""Fetch a published set by its pinned commit, check its hash, and keep it."""

import urllib.request
from collections.abc import Iterator
from hashlib import sha256
from http.client import HTTPException
from urllib.parse import quote

from watchman_guard.classifiers.embedded.cache import cache_folder
from watchman_guard.data.conversation import Conversation
from watchman_guard.data.files import conversations
from watchman_guard.data.published import PUBLISHED, PublishedSet
from watchman_guard.errors import DataError

GITHUB = "https://raw.githubusercontent.com"

_SECONDS = 60
_LARGEST_FILE = 64 * 2**20


def read_published(name: str, mirror: str | None = None) -> Iterator[Conversation]:
    """`mirror` is a base URL that serves REPO/COMMIT/PATH as GitHub does."""
    found = PUBLISHED[name]
    records = [record for path in found.files for record in found.read(path, _fetch(found, path, mirror or GITHUB))]
    return conversations(((f"{name}, row {number}", record) for number, record in enumerate(records, 1)), name, name)


def _fetch(found: PublishedSet, path: str, mirror: str) -> str:
    pinned = found.files[path]
    kept = cache_folder() / "data" / pinned
    content = kept.read_bytes() if kept.is_file() else b""
    if sha256(content).hexdigest() != pinned:
        url = f"{mirror.rstrip('/')}/{found.repo}/{found.commit}/{quote(path)}"
        content = _download(url)
        if sha256(content).hexdigest() != pinned:
            raise DataError(f"{url} is not the file that was pinned: its SHA-256 is not {pinned}. It was not used")
        try:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(content)
        except OSError as error:
            raise DataError(f"cannot write {kept}: {error.strerror}. Set WATCHMAN_CACHE to another folder") from None
    return content.decode("utf-8-sig")


def _download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=_SECONDS) as response:
            return bytes(response.read(_LARGEST_FILE))
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(f"cannot download {url}: {error}. Check the network, or give --mirror") from None
