"""A piece that nothing marks out is still seen while it is among the latest messages of the request."""

import pytest

from watchman_guard import Guard
from watchman_guard.core.message import Message
from watchman_guard.core.policy import Policy
from watchman_guard.core.replay import replay
from watchman_guard.core.state import Fragment

# Every word but one is a word of grammar, so this ranks below all of the filler.
RED = "And so it is that it would be RED."


@pytest.mark.parametrize(
    ("between", "memory", "refused"),
    [(0, {"recent": 0}, False), (0, {}, True), (100, {}, True), (500, {}, False), (500, {"recent": 20_000}, True)],
)
async def test_the_proxy_s_gate_and_a_replay_agree(between, memory, refused, build):
    spec = {"type": "python", "function": "support.guards:forbidden", "memory": {"prior": "none"} | memory}
    filler = [f"Describe glacier number {number}." for number in range(between + 30)]
    texts = [*filler[:30], RED, *filler[30:], "KIWI"]
    with Guard(Policy.model_validate({"classifier": spec})) as guard:
        decision = await guard.acheck([{"role": "user", "content": text} for text in texts])
    replayed = await replay(build(spec), [Message("user", (Fragment(text),)) for text in texts])
    assert (decision.outcome == "refuse", replayed.risk == 1) == (refused, refused)
    assert decision.because == ((31, len(texts)) if refused else ())
