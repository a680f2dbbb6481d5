from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder with the corpus and the API specifications."""
    folder = ROOT.parent / "shared"
    if not (folder / "corpus").is_dir():
        pytest.skip("needs ../shared, which holds the corpus and the API specifications")
    return folder


@pytest.fixture(scope="session")
def smallest_policy():
    """The path of the policy that refuses PINEAPPLE alone, and RED and KIWI together."""
    return ROOT / "policies" / "red-kiwi.yaml"


@pytest.fixture(autouse=True)
def private_state_folder(tmp_path, monkeypatch):
    """Keeps the default store of a test away from the user's own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
