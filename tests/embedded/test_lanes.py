import asyncio
import threading

import pytest

from watchman_guard.classifiers.embedded.lanes import MAX_CHARACTERS, Lanes
from watchman_guard.core.state import Fragment, State
from watchman_guard.errors import Overloaded, TooLarge

LONG = Fragment("x" * MAX_CHARACTERS)


@pytest.fixture
def stuck():
    """Lanes whose long texts never end until they are abandoned, and an event for the first that is."""
    abandoned = threading.Event()

    def read(fragment, checkpoint):
        try:
            while fragment is LONG:
                checkpoint()
                threading.Event().wait(0.005)
        except Exception:
            abandoned.set()
            raise
        return State(frozenset({fragment.text}))

    lanes = Lanes(read)
    yield lanes, abandoned
    lanes.close()


async def test_long_texts_fill_only_their_own_lane_and_stop_when_abandoned(stuck):
    lanes, abandoned = stuck
    waiting = [asyncio.create_task(lanes.read([LONG])) for _ in range(7)]
    try:
        await asyncio.sleep(0.05)
        with pytest.raises(Overloaded):
            await lanes.read([LONG])
        assert await lanes.read([Fragment("red")]) == [State(frozenset({"red"}))]
    finally:
        for task in waiting:
            task.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
    assert await asyncio.to_thread(abandoned.wait, 30)
    assert len(await lanes.read([Fragment("y" * MAX_CHARACTERS)])) == 1


async def test_results_keep_their_order_across_threads(stuck):
    texts = [f"{number} " * 20 for number in range(2000)]
    assert [set(state.concepts) for state in await stuck[0].read(list(map(Fragment, texts)))] == [
        {text} for text in texts
    ]


async def test_a_text_past_the_limit_is_refused(stuck):
    with pytest.raises(TooLarge, match="8,000,000"):
        await stuck[0].read([Fragment(LONG.text + "x")])
