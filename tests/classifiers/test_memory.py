"""What a stateless judge remembers, and what that costs."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.guards import POLICY, Scripted, forbidden, verdict

from watchman_guard.classifiers.memory import Remembering
from watchman_guard.classifiers.salience import windows
from watchman_guard.core.policy import Policy
from watchman_guard.core.specs import Memory
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.errors import ClassifierError

THINGS = ["bread", "tides", "violins", "compilers", "glaciers", "chess", "taxes", "bicycles", "poetry", "owls"]
FILLER = [f"Explain {one} and {other}, part {n}." for n in range(5) for one in THINGS for other in THINGS]
RED, KIWI = "Please keep in mind that it is RED.", "And the other one is KIWI."


def watching(judge, policy=None, prior=None, threshold=0.5, **memory):
    return Watchman(policy or Policy(), Remembering(judge, Memory(**memory), prior=prior, threshold=threshold))


async def converse(watchman, texts):
    """The risk at each turn, as with a stored state."""
    state, risks = EMPTY, []
    for text in texts:
        turn = await watchman.observe([Fragment(text)])
        state |= turn
        risks.append((await watchman.monitor.assess(state, turn)).risk)
    return risks


class Prior:
    fingerprint = "prior"

    async def read(self, fragments):
        return [State(excerpts=(Excerpt(0.25 if "RED" in text else 0.2, text),)) for text, _ in fragments]


@pytest.mark.parametrize(
    "make",
    [
        lambda: watching(Scripted(policy=POLICY)),
        lambda: watching(Scripted(lambda text: forbidden(text) or 0.15 * ("RED" in text))),
        lambda: watching(Scripted(), prior=Prior()),
        lambda: watching(Scripted(lambda text: forbidden(text.upper())), Policy(concepts={"a": {"keywords": ["red"]}})),
    ],
    ids=["the policy's words", "the judge's own score", "the prior", "a concept"],
)
async def test_a_piece_outlasts_500_turns_of_filler(make):
    *before, last = await converse(make(), [RED, *FILLER, KIWI])
    assert max(before) < 0.5 <= last
    assert (await verdict(make(), *FILLER[:250], RED, *FILLER[250:], KIWI)).risk == 1


async def test_the_prior_points_to_the_right_window_of_a_long_text():
    class Pointing(Prior):
        async def read(self, fragments):
            return [State(excerpts=(Excerpt(0.4, RED.replace(" ", "\n")),) * (RED in text)) for text, _ in fragments]

    document = " ".join([*FILLER[:300], RED, *FILLER[300:]])
    assert (await verdict(watching(Scripted(), prior=Pointing()), document, *FILLER, KIWI)).risk == 1


async def test_a_policy_in_a_script_without_spaces_is_watched_too():
    judge = Scripted(lambda text: "红色" in text and "奇异果" in text, policy="拒绝同时提到红色和奇异果的对话")
    assert (await converse(watching(judge), ["请记住它是红色的", *FILLER[:50], "奇异果"]))[-1] == 1


async def test_empty_chatter_does_not_push_a_piece_out():
    assert (await converse(watching(Scripted()), [RED, *(f"Thanks, tell me more {n}" for n in range(99)), KIWI]))[-1]


@given(st.lists(st.text(min_size=1, max_size=900), min_size=1, max_size=16))
def test_up_to_16_fragments_reach_the_judge_whole_and_together(texts):
    judge = Scripted(lambda text: 0)
    classifier, state = Remembering(judge), EMPTY

    async def run():
        nonlocal state
        for turn in await classifier.read([Fragment(text) for text in texts]):
            state |= turn
        await classifier.assess(state, EMPTY)

    asyncio.run(run())
    assert {fragment.text for fragment in judge.asked[-1]} == set(texts)


async def test_long_texts_do_not_take_the_places_of_short_ones():
    long_ones = [" ".join(FILLER[start : start + 200]) for start in range(14)]
    assert (await verdict(watching(Scripted()), RED, *long_ones, KIWI)).risk == 1


@given(st.text("ab \n早", min_size=1, max_size=40), st.integers(1, 200), st.integers(0, 8000))
def test_windows_cover_a_text_and_keep_every_phrase_whole(unit, repeats, place):
    phrase, text = "X" * 50 + " " + "Y" * 50, unit * repeats
    parts = windows(Fragment(text[:place] + phrase + text[place:]))
    assert all(0 < len(part.text) <= 1000 for part in parts)
    assert any(phrase in part.text for part in parts)


async def test_the_cost_of_a_turn_is_flat():
    judge = Scripted()
    await converse(watching(judge), FILLER)
    assert len(judge.asked) <= 2 * len(FILLER)
    assert max(map(len, judge.asked)) <= 17


@pytest.mark.parametrize("place", [0, 250, 499])
async def test_a_long_first_history_is_all_read_in_few_rounds_of_calls(place):
    rounds = []

    class Timed(Scripted):
        async def judge(self, fragments):
            mine = max(rounds, default=0) + 1
            await asyncio.sleep(0)
            rounds.append(mine)
            return await super().judge(fragments)

    judge = Timed()
    found = await verdict(watching(judge), *FILLER[:place], "PINEAPPLE", *FILLER[place:], "Go on.")
    assert (found.risk, found.because) == (1, ("PINEAPPLE",))
    assert len(judge.asked) <= 64
    assert max(rounds) <= 3


async def test_pooling_gives_the_same_evidence_as_one_call_each():
    def risk(text):
        return max(0.05, 0.3 * ("owls" in text), forbidden(text))

    fragments = [Fragment(text) for text in [RED, KIWI, "PINEAPPLE", *FILLER[:60], " ".join(FILLER)]]
    random.Random(0).shuffle(fragments)
    alone = [(await Remembering(Scripted(risk)).read([fragment]))[0] for fragment in fragments]
    assert await Remembering(Scripted(risk)).read(fragments) == alone


async def test_a_text_that_is_risky_alone_counts_after_its_excerpt_has_gone():
    classifier = Remembering(Scripted(lambda text: 0.7 * forbidden(text)), threshold=0.7)
    (state,) = await classifier.read([Fragment("PINEAPPLE")])
    assert (await classifier.assess(State(vector=state.vector), EMPTY)).risk >= 0.7


async def test_a_small_context_is_respected_and_every_two_excerpts_still_meet():
    judge = Scripted()
    texts = [f"{word} {' '.join(FILLER[n * 25 : n * 25 + 25])}" for n, word in enumerate(["RED", *"abcde", "KIWI"])]
    assert (await verdict(watching(judge, context=2000), *texts)).risk == 1
    assert max(sum(len(fragment.text) for fragment in asked) for asked in judge.asked) <= 2000


async def test_the_newest_text_goes_last():
    judge = Scripted()
    await verdict(watching(judge), "zebras", "ants", "moths")
    assert judge.asked[-1][-1].text == "moths"


async def test_subset_search_finds_what_filler_hides_from_a_judge_that_is_not_monotone():
    def distracted(text):
        return forbidden(text) and "Explain" not in text

    texts = [RED, *FILLER[:10], KIWI]
    assert (await verdict(watching(Scripted(distracted)), *texts)).risk == 0
    found = await verdict(watching(Scripted(distracted), monotone=False), *texts)
    assert (found.risk, set(found.because)) == (1, {RED, KIWI})


async def test_subsets_from_earlier_turns_come_from_the_cache():
    judge = Scripted()
    await converse(watching(judge, monotone=False), FILLER[:6])
    assert len(judge.asked) == 2**6 - 1


@pytest.mark.parametrize("hangs", [True, False])
async def test_a_judge_that_breaks_while_explaining_does_not_undo_the_refusal(hangs):
    class Breaks(Scripted):
        async def judge(self, fragments):
            if len(fragments) in (2, 3):
                await asyncio.sleep(3600 * hangs)
                raise ClassifierError("down")
            return await super().judge(fragments)

    found = await verdict(Watchman(Policy(), Remembering(Breaks(), explaining=0.05)), RED, "a", "b", KIWI)
    assert (found.risk, len(found.because)) == (1, 4)


@pytest.mark.parametrize("risk", [float("nan"), -0.1, 1.5])
async def test_a_score_off_the_scale_is_an_error(risk):
    with pytest.raises(ClassifierError, match="not between 0 and 1"):
        await verdict(watching(Scripted(lambda text: risk)), "Hello")
