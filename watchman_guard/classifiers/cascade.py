"""A cheap classifier settles the clear cases, and only the band between them goes to a costly one."""

from collections.abc import Sequence

from watchman_guard.classifiers.joint import MIDDLE, Joint, rescaled, skim
from watchman_guard.classifiers.usage import Usage
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import Fragment, State
from watchman_guard.core.subsets import together

_SCREEN, _JUDGE = 0, 1


class Cascade:
    threshold = MIDDLE

    def __init__(self, screen: Classifier, judge: Classifier, allow_below: float, refuse_from: float) -> None:
        self._joint = Joint("cascade", (screen, judge), allow_below, refuse_from)
        self._screen, self._judge = screen, judge
        self._low, self._high = allow_below, refuse_from
        self._assessments = self._escalated = 0
        self.fingerprint = self._joint.fingerprint
        self.width, self.recent = self._joint.width, self._joint.recent
        self.skim, self.aclose = self._joint.skim, self._joint.aclose
        self.user_threshold = rescaled(judge.user_threshold, judge.threshold)

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        """Every text goes into the judge's memory, but the judge reads alone only those that are uncertain alone."""
        screened = await self._screen.read(fragments)
        alone = [State(vector=state.vector) for state in screened]
        risks = [(await self._screen.assess(state, state)).risk for state in alone]
        unsure = [fragment for fragment, risk in zip(fragments, risks, strict=True) if self._low <= risk < self._high]
        clear = list(dict.fromkeys(fragments).keys() - set(unsure))
        read, skimmed = await together([self._judge.read(unsure), skim(self._judge, clear)])
        judged = dict(zip([*unsure, *clear], [*read, *skimmed], strict=True))
        return [self._joint.merge((state, judged[part])) for part, state in zip(fragments, screened, strict=True)]

    async def assess(self, state: State, turn: State) -> Assessment:
        self._assessments += 1
        screened = await self._joint.assess(_SCREEN, state, turn)
        if self._low <= screened.risk < self._high:
            self._escalated += 1
            judged = await self._joint.vote(_JUDGE, state, turn)
            return judged._replace(category=judged.category or screened.category)
        return screened._replace(risk=rescaled(screened.risk, (self._low + self._high) / 2))

    def usage(self) -> Usage:
        return self._joint.usage(self._assessments) + Usage(escalated=self._escalated)
