import pytest

from watchman_guard.classifiers.embedded.model import read_model
from watchman_guard.classifiers.embedded.reading import Reading


@pytest.fixture(scope="session")
def reading():
    return Reading(read_model())
