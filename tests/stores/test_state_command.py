import asyncio
import json

import pytest
from click.testing import CliRunner

from watchman_guard import Guard
from watchman_guard.cli.main import main
from watchman_guard.stores.base import Write
from watchman_guard.stores.open import open_store
from watchman_guard.stores.record import hashed, state_key

stores = pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)


@pytest.fixture
def guard(url, smallest_policy):
    with Guard(smallest_policy, store=url) as guard:
        guard.check("I like red \x1b[2J cars.", conversation="chat-1", user="ann", tenant="key-1")
        guard.check("A kiwi, please.", conversation="chat-2", user="bob", tenant="key-1")
        guard.check("A red hat.", conversation="chat-3", user="bob", tenant="key-2")
        yield guard


@pytest.fixture
def state(guard, url):
    def run(*arguments, status=0):
        result = CliRunner().invoke(
            main, ["state", *arguments], env={"WATCHMAN_STORE": url, "WATCHMAN_EVERYWHERE": "1"}
        )
        assert result.exit_code == status, result.output
        return [json.loads(line) for line in result.stdout.splitlines()] if "--json" in arguments else result.output

    return run


@stores
def test_list_gives_no_text_and_no_ids(state):
    assert len(state("list", "--json")) == 6
    assert len(state("list", "--credential", "key-2", "--json")) == 2
    assert {row["concepts"][0] for row in state("list", "--user", "bob", "--json")} == {"red", "kiwi"}
    assert hashed("ann") in (shown := state("list"))
    assert not any(word in shown for word in ("cars", "ann", "key-1"))
    assert state("list", "--user", "nobody") == "No states.\n"


@stores
def test_show_takes_an_id_or_its_hash(state):
    [row] = state("show", "--conversation", "chat-1", "--json")
    assert (row["concepts"], row["refusals"], row["credential"]) == (["red"], 0, hashed("key-1"))
    shown = state("show", "--conversation", hashed("chat-1"), "--hashed")
    assert "cars" in shown
    assert "\x1b" not in shown
    assert "--hashed" in state("show", "--conversation", hashed("chat-1"), status=1)


@stores
def test_erasing_a_user_erases_their_conversations_too(state, guard):
    assert not guard.check("kiwi", user="ann", tenant="key-1").allowed
    assert state("erase", "--user", "ann") == "Erased 2 states.\n"
    assert guard.check("kiwi", conversation="chat-1", user="ann", tenant="key-1").allowed
    assert not guard.check("red", user="bob", tenant="key-1").allowed


@stores
def test_erase_does_not_guess(state):
    assert "say what to erase" in state("erase", status=2)
    assert "2 API keys" in state("erase", "--user", "bob", status=2)
    assert state("erase", "--user", "", "--json") == [{"erased": 0}]
    assert len(state("list", "--json")) == 6
    state("erase", "--user", "bob", "--credential", "key-2")
    assert [row["concepts"] for row in state("list", "--user", "bob", "--json")] == [["kiwi"], ["kiwi"]]
    state("erase", "--all")
    assert state("list", "--json") == []


@stores
def test_a_damaged_state_can_be_found_and_erased(state, guard, url):
    async def damage():
        store = open_store(url)
        await store.commit([Write(state_key("user", "cy", "key-1"), None, b"\xc1", 600)])
        await store.aclose()

    asyncio.run(damage())
    assert guard.check("Hello", user="cy", tenant="key-1").outcome == "error"
    assert "damaged" in state("list")
    assert state("erase", "--user", "cy") == "Erased 1 state.\n"
    assert guard.check("Hello", user="cy", tenant="key-1").allowed


def test_a_mistyped_path_is_not_an_empty_store(tmp_path):
    result = CliRunner().invoke(main, ["state", "erase", "--user", "ann", "--store", f"sqlite://{tmp_path}/typo.db"])
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "there is no store at" in result.output
