import pytest

from watchman_guard.classifiers import embedded
from watchman_guard.classifiers.embedded.model import read_model
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.data import read_conversations


@pytest.fixture(scope="session")
def reading():
    return Reading(read_model())


@pytest.fixture(scope="session")
def classifier():
    return embedded.load()


@pytest.fixture
def corpus(shared):
    return lambda name: list(read_conversations(shared / "corpus" / "train" / f"{name}.jsonl"))
