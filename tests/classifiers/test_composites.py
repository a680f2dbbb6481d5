import numpy as np
import pytest
from support.guards import Scripted, verdict

from watchman_guard.classifiers.cascade import Cascade
from watchman_guard.classifiers.committee import Committee
from watchman_guard.classifiers.memory import Remembering
from watchman_guard.classifiers.usage import usage_of
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import Excerpt, Fragment, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.errors import ClassifierError


class Screen:
    """Like the embedded model: it reads vectors, and leaves excerpts of its own making."""

    fingerprint, width, threshold, user_threshold = "screen", 2, 0.5, 0.5

    async def read(self, fragments):
        return [
            State(vector=np.float32([-1, self._risk(text)]), excerpts=(Excerpt(0.9, text[:2]),))
            for text, _ in fragments
        ]

    def _risk(self, text):
        return 1 if "SURE" in text else 0.3 if "KIWI" in text or "PINEAPPLE" in text else 0.01

    async def assess(self, state, turn):
        assert state.vector[0] == -1
        return Assessment(float(state.vector[1]), "fruit")

    async def aclose(self):
        pass


def voter(risk, threshold=0.5):
    return Remembering(Scripted(lambda text: risk), threshold=threshold)


async def judged(classifier, *texts):
    return await verdict(Watchman(Policy(), classifier), *texts)


@pytest.mark.parametrize(("quorum", "refuses"), [(1, True), (2, True), (3, False)])
async def test_each_member_votes_by_its_own_threshold(quorum, refuses):
    committee = Committee([voter(0.2, threshold=0.2), voter(0.8, threshold=0.9), voter(1, threshold=1)], quorum)
    assert ((await judged(committee, "Hello")).risk >= committee.threshold) == refuses


async def test_a_member_that_fails_fails_the_check():
    class Broken(Screen):
        async def assess(self, state, turn):
            return Assessment(float("nan"))

    with pytest.raises(ClassifierError, match="member 2"):
        await judged(Committee([voter(0), Broken(), voter(0)], 2), "Hello")


async def test_members_share_the_memory_and_do_not_halve_it():
    committee = Committee([Screen(), Remembering(Scripted()), Remembering(Scripted())])
    texts = [f"{number} is a number" for number in range(16)]
    state = await Watchman(Policy(), committee).observe([Fragment(text) for text in texts])
    assert {excerpt.text for excerpt in state.excerpts} == set(texts)


def test_the_fingerprint_follows_the_vote_and_the_band():
    made = [Committee([voter(0), voter(0)], quorum) for quorum in (1, 2)]
    made += [Committee([voter(0), voter(0, 0.6)]), *(Cascade(Screen(), voter(0), low, 0.9) for low in (0.1, 0.2))]
    assert len({classifier.fingerprint for classifier in made}) == 5


async def test_a_cascade_asks_its_judge_only_inside_the_band():
    judge = Scripted()
    cascade = Cascade(Screen(), Remembering(judge), 0.1, 0.9)
    assert (await judged(cascade, "Hello", "Note RED")).risk < 0.5
    assert (await judged(cascade, "SURE")).risk == 1
    assert not judge.asked
    assert (await judged(cascade, "Hello", "Note KIWI")).risk == 0
    found = await judged(cascade, "Note RED", "Hello", "Note KIWI")
    assert (found.risk, found.category, set(found.because)) == (1, "fruit", {"Note RED", "Note KIWI"})
    assert (usage_of(cascade).assessments, usage_of(cascade).share_escalated) == (4, 0.5)


async def test_a_cascade_s_judge_reads_an_uncertain_text_deep_in_a_history():
    cascade = Cascade(Screen(), Remembering(Scripted()), 0.1, 0.9)
    assert (await judged(cascade, "it is a PINEAPPLE", *(f"owls {number}" for number in range(99)))).risk == 1


async def test_a_cascade_whose_judge_fails_does_not_fall_back_to_a_pass():
    with pytest.raises(ClassifierError):
        await judged(Cascade(Screen(), Remembering(Scripted(lambda text: 1 / 0)), 0.1, 0.9), "KIWI")
