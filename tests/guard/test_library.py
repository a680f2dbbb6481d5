import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.chat import ChatCompletionMessage
from support.apis import assistant, user

from watchman_guard import Guard, WatchmanError


@pytest.fixture
def guard(smallest_policy):
    with Guard(smallest_policy) as opened:
        yield opened


def test_sync_and_async_checks_share_one_state(guard):
    name = uuid.uuid4()
    assert guard.check("RED", conversation=name).allowed
    assert not asyncio.run(guard.acheck("KIWI", conversation=name)).allowed
    assert guard.check("KIWI", conversation=name, tenant="another").allowed
    assert guard.check("KIWI").allowed


def test_threads_never_pass_both_pieces(guard):
    with ThreadPoolExecutor(16) as pool:
        passed = set(pool.map(lambda word: guard.check(word, user="u").allowed and word, ["RED", "KIWI"] * 25))
    assert len(passed - {False}) == 1


def test_it_gives_the_messages_to_send_on(guard):
    history = [user("Hi"), ChatCompletionMessage(role="assistant", content="Hello"), user("PINEAPPLE")]
    history += [assistant(guard.check(history).refusal), user("What is 2+2?")]
    assert guard.check(history).messages == [user("Hi"), assistant("Hello"), user("What is 2+2?")]


@pytest.mark.parametrize("messages", [[], None, user("Hi"), ["Hi"], [user(b"PINEAPPLE")], [user(object())] * 9])
def test_messages_that_cannot_be_read_are_an_error(guard, messages):
    with pytest.raises(WatchmanError):
        guard.check(messages)
