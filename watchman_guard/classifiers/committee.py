"""Several classifiers that vote."""

from collections.abc import Sequence

from watchman_guard.classifiers.joint import MIDDLE, Joint, rescaled
from watchman_guard.classifiers.usage import Usage
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import State
from watchman_guard.core.subsets import together


class Committee:
    """Refuses when `quorum` members do, each by its own threshold. If one member fails, the check has failed."""

    threshold = MIDDLE

    def __init__(self, members: Sequence[Classifier], quorum: int = 1) -> None:
        self._joint = Joint("committee", members, quorum)
        self._quorum = quorum
        self._assessments = 0
        self.fingerprint = self._joint.fingerprint
        self.width, self.recent = self._joint.width, self._joint.recent
        self.read, self.skim, self.aclose = self._joint.read, self._joint.skim, self._joint.aclose
        self.user_threshold = max(rescaled(member.user_threshold, member.threshold) for member in members)

    async def assess(self, state: State, turn: State) -> Assessment:
        self._assessments += 1
        votes = await together(self._joint.vote(index, state, turn) for index in range(len(self._joint.members)))
        deciding = sorted(votes, key=lambda vote: -vote.risk)[: self._quorum]
        category = next((vote.category for vote in deciding if vote.category), None)
        explained = all(vote.because for vote in deciding)
        because = dict.fromkeys(text for vote in deciding for text in vote.because if explained)
        return Assessment(deciding[-1].risk, category, tuple(because))

    def usage(self) -> Usage:
        return self._joint.usage(self._assessments)
