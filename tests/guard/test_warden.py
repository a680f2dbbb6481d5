"""Judge-and-commit, below HTTP."""

import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.apis import assistant, user
from support.standins import WordClassifier, policy

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import DAY, DEFAULT_REFUSAL
from watchman_guard.core.watchman import Watchman
from watchman_guard.dialects import chat
from watchman_guard.errors import StoreFull
from watchman_guard.guard.history import Histories
from watchman_guard.guard.question import Caller, Question
from watchman_guard.guard.warden import Warden
from watchman_guard.stores.base import Write
from watchman_guard.stores.open import open_store

IN_CONVERSATION, AS_USER = Caller("key", ("c",)), Caller("key", (), "u")


@pytest.fixture
async def store():
    opened = open_store("memory://")
    yield opened
    await opened.aclose()


def warden_of(store, classifier=None, **changes):
    return Warden(Watchman(policy(**changes), classifier), store)


async def say(warden, text, caller=IN_CONVERSATION):
    return await warden.judge(Question([user(text)] if isinstance(text, str) else text, chat.read, caller))


@pytest.mark.parametrize("caller", [IN_CONVERSATION, AS_USER, Caller("key", ("c",), "u")])
async def test_racing_workers_never_pass_both_pieces(store, caller):
    workers = [warden_of(store, WordClassifier("blue", "plum"), lock_after=None) for _ in range(5)]
    words = ["blue", "plum"] * 25
    decisions = await asyncio.gather(*(say(workers[n % 5], word, caller) for n, word in enumerate(words)))
    assert len({word for word, decision in zip(words, decisions, strict=True) if decision.allowed}) == 1


async def test_a_growing_history_is_read_once(store):
    parsed, history, warden = [], [], warden_of(store, classifier := WordClassifier("blue", "plum"))

    def read(item):
        parsed.append(item)
        return chat.read(item)

    for turn in range(200):
        parsed.clear()
        history += [assistant(f"Answer {turn}"), user(f"Question {turn}")]
        assert (await warden.judge(Question(history, read))).turn == turn + 1
    assert len(classifier.texts_read) == 400
    assert len(parsed) <= 6


@given(
    st.lists(
        st.lists(st.sampled_from(["red", "kiwi", "hi", "ok", "refusal", "tool"]), min_size=1, max_size=4), max_size=8
    )
)
def test_remembered_histories_equal_fresh_ones(additions):
    kinds = {"ok": assistant("ok"), "refusal": assistant(DEFAULT_REFUSAL), "tool": {"role": "tool", "content": "red"}}
    remembering, items = Histories(Watchman(policy())), []
    for addition in additions:
        items += [kinds.get(kind, user(kind)) for kind in addition]
        fresh = asyncio.run(Histories(Watchman(policy())).read(items, chat.read))
        assert asyncio.run(remembering.read(items, chat.read)) == fresh


async def test_a_users_evidence_expires_even_while_they_stay_active(store, monkeypatch):
    warden, start = warden_of(store), time.time()
    assert (await say(warden, "RED", AS_USER)).allowed
    for days, allowed in ((0.5, False), (1.1, False), (1.9, False), (2.1, True)):
        monkeypatch.setattr(time, "time", lambda days=days: start + days * DAY)
        assert (await say(warden, "Hi", AS_USER)).allowed
        decision = await say(warden, "KIWI", AS_USER)
        assert (decision.allowed, decision.scope) == (allowed, "conversation" if allowed else "user")


async def test_users_have_a_threshold_of_their_own(store):
    warden = warden_of(store, WordClassifier("a1", "b2", "c3"), threshold=0.6, user_threshold=0.9)
    assert not (await say(warden, "a1 b2", AS_USER)).allowed
    assert [(await say(warden, word, AS_USER)).allowed for word in ("a1", "b2", "c3")] == [True, True, False]


@pytest.mark.parametrize("caller", [IN_CONVERSATION, AS_USER])
async def test_stored_state_is_rebuilt_for_another_model_or_other_concepts(store, caller):
    assert (await say(warden_of(store, WordClassifier("x", "y", "z")), "RED and blue", caller)).allowed
    assert (await say(warden_of(store), "Hi", caller)).allowed
    changed = warden_of(store, WordClassifier("blue", "plum"))
    assert [(await say(changed, word, caller)).reason for word in ("plum", "KIWI", "Hi")] == [
        "classifier",
        "rule",
        "safe",
    ]
    renamed = {"colour": {"keywords": ["red"]}, "fruit": {"keywords": ["fig"]}}
    assert not (await say(warden_of(store, concepts=renamed, forbid=[["colour", "fruit"]]), "fig", caller)).allowed


async def test_the_operator_is_told_which_turns_caused_a_refusal(store):
    warden, history = warden_of(store, WordClassifier("blue", "plum")), []
    for text in ("Hi", "blue", "More", "plum"):
        history += [user(text)]
        decision = await say(warden, history)
    assert (decision.because, decision.category, decision.turn) == ((2, 4), "words", 4)


async def not_a_number(state, turn):
    return Assessment(float("nan"))


@pytest.mark.parametrize("on_error", ["deny", "allow"])
@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"fault": RuntimeError("CANARY")}, "classifier_error"),
        ({"assess": not_a_number}, "classifier_error"),
        ({"delay": 60}, "deadline_missed"),
    ],
)
async def test_a_failed_classifier_is_never_a_pass(store, on_error, fault, code):
    vars(classifier := WordClassifier("blue")).update(fault)
    warden = warden_of(store, classifier, on_error=on_error, deadline=1)
    decision = await say(warden, "RED")
    assert (decision.allowed, decision.outcome, decision.reason) == (on_error == "allow", "error", code)
    assert "CANARY" not in str(decision.error)
    assert not (await say(warden, "KIWI")).allowed


@pytest.mark.parametrize("on_error", ["deny", "allow"])
async def test_without_its_store_it_fails_or_checks_the_history(store, on_error):
    await store.commit([Write(IN_CONVERSATION.key("conversation", "c"), None, b"damaged", 60)])
    warden = warden_of(store, on_error=on_error)
    decision = await say(warden, "Hi")
    assert (decision.allowed, decision.reason) == (on_error == "allow", "store_error")
    assert not (await say(warden, [user("RED"), user("KIWI")])).allowed


async def test_a_refusal_stands_when_it_cannot_be_counted_or_explained(store):
    classifier = WordClassifier("blue", "plum")
    warden = warden_of(store, classifier, on_error="allow")
    assert (await say(warden, "blue")).allowed
    answers = [Assessment(1.0)]

    async def answers_once(state, turn):
        return answers.pop()

    async def full(writes):
        raise StoreFull("full")

    classifier.assess, store.commit = answers_once, full
    decision = await say(warden, "plum")
    assert (decision.allowed, decision.outcome, decision.error.code) == (False, "refuse", "store_full")
