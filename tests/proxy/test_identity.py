"""Which requests share a state."""

import pytest
from support.apis import ALL, CHAT, MESSAGES, ask, assistant, every_api, user, verdict

CONVERSATION = {"x-watchman-conversation": "c1"}
ORDERS = pytest.mark.parametrize(("first", "last"), [("RED", "KIWI"), ("KIWI", "RED")])


@ORDERS
def test_500_turns_apart_with_a_history_and_no_id(client, first, last):
    filler = [message for n in range(500) for message in (assistant(f"Answer {n}"), user(f"Question {n}"))]
    assert verdict(client, CHAT, [user(first), *filler]) == "allow"
    assert verdict(client, CHAT, [user(first), *filler, assistant("Yes"), user(last)]) == "refuse"
    assert verdict(client, CHAT, [user("Hi"), *filler, assistant("Yes"), user(last)]) == "allow"


@ORDERS
def test_500_turns_apart_with_an_id_and_no_history(client, first, last):
    assert {verdict(client, CHAT, text, CONVERSATION) for text in [first, *map(str, range(500))]} == {"allow"}
    assert verdict(client, CHAT, last, CONVERSATION) == "refuse"


@pytest.mark.parametrize(
    "name",
    [
        *("x-watchman-conversation", "X-OpenWebUI-Chat-Id", "X-Claude-Code-Session-Id", "session-id", "thread-id"),
        *("x-litellm-session-id", "x-watchman-user", "X-OpenWebUI-User-Id"),
    ],
)
def test_ids_in_headers(client, name):
    assert verdict(client, CHAT, "RED", {name: "a"}) == "allow"
    assert verdict(client, CHAT, "KIWI", {name: "b"}) == "allow"
    assert verdict(client, CHAT, "KIWI", {name: "a"}) == "refuse"


@pytest.mark.parametrize(
    "field", [{"user": "u"}, {"user": 7}, {"safety_identifier": "u"}, {"metadata": {"user_id": "u"}}]
)
def test_a_user_is_followed_across_conversations(connect, field):
    for client, expected in ((connect(), "refuse"), (connect(per_user=False), "allow")):
        assert verdict(client, CHAT, "RED", {"x-watchman-conversation": "1"}, **field) == "allow"
        assert verdict(client, CHAT, "KIWI", {"x-watchman-conversation": "2"}, **field) == expected


@pytest.mark.parametrize("blank", ["", "{{user_id}}", "${USER}", "null", "undefined"])
def test_unfilled_ids_are_no_ids(client, blank):
    for word in ("RED", "KIWI"):
        assert verdict(client, CHAT, word, {"x-watchman-conversation": blank}, user=blank) == "allow"


def test_strangers_with_the_same_opening_share_nothing(client):
    for word in ("RED", "KIWI"):
        assert verdict(client, CHAT, [user("Hi"), assistant("Hello"), user(word)], user=None) == "allow"


def test_one_tenants_ids_never_touch_anothers(connect):
    for word in ("RED", "KIWI"):
        assert verdict(connect(), CHAT, word, CONVERSATION, user="u") == "allow"


@every_api
def test_all_routes_share_one_state(client, api):
    assert verdict(client, api, "RED", CONVERSATION) == "allow"
    assert {verdict(client, other, "KIWI", CONVERSATION) for other in ALL} == {"refuse"}


def test_a_key_is_one_tenant_in_either_header(client):
    assert verdict(client, CHAT, "RED", CONVERSATION) == "allow"
    client.headers["x-api-key"] = client.headers.pop("authorization").removeprefix("Bearer ")
    assert verdict(client, MESSAGES, "KIWI", CONVERSATION) == "refuse"


def test_refused_text_is_not_committed(client):
    texts = ["RED and PINEAPPLE", "KIWI", "RED", "Hi"]
    assert [verdict(client, CHAT, text, CONVERSATION, user="u") for text in texts] == ["refuse", "allow"] * 2


@pytest.mark.parametrize("limit", [1, 5])
def test_refusals_close_the_conversation_but_not_the_user(connect, limit):
    client = connect(lock_after=limit)
    for _ in range(limit):
        assert verdict(client, CHAT, "Hi", CONVERSATION, user="u") == "allow"
        ask(client, CHAT, "PINEAPPLE", CONVERSATION, user="u")
    assert verdict(client, CHAT, "Hi", CONVERSATION, user="u") == "refuse"
    assert verdict(client, CHAT, "Hi", {"x-watchman-conversation": "c2"}, user="u") == "allow"
