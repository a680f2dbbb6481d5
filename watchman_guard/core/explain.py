"""Which parts of a conversation together made it risky."""

from collections.abc import Collection, Sequence

from watchman_guard.core.monitor import Monitor
from watchman_guard.core.state import EMPTY, State, join


async def explain(
    monitor: Monitor, evidence: Sequence[State], threshold: float, because: Collection[str] = (), known: State = EMPTY
) -> list[int]:
    """The indexes of a minimal set of `evidence` that is risky together with `known`, the evidence held elsewhere.

    Where the classifier has named the excerpts (`because`), they are looked up. Otherwise this is QuickXplain: about
    k·log(n) assessments find k parts among n.
    """
    if because:
        first = {
            excerpt.text: index for index in reversed(range(len(evidence))) for excerpt in evidence[index].excerpts
        }
        return sorted({first[text] for text in because if text in first})

    def joined(indexes: list[int]) -> State:
        return join([evidence[index] for index in indexes])

    async def needed(base: State, candidates: list[int], *, base_grew: bool) -> list[int]:
        if base_grew and (await monitor.assess(base, base)).risk >= threshold:
            return []
        if len(candidates) < 2:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        of_second = await needed(base | joined(first), second, base_grew=True)
        return await needed(base | joined(of_second), first, base_grew=bool(of_second)) + of_second

    # The search prefers its first candidates, and the newest turns are the ones that an operator expects to see.
    newest_first = [index for index in reversed(range(len(evidence))) if evidence[index] is not EMPTY]
    return sorted(await needed(known, newest_first, base_grew=True))
