"""What every backend must do, whatever it is built on."""

import asyncio

import pytest
from support.guards import remote_backends, verdict

from watchman_guard import Guard
from watchman_guard.classifiers.usage import usage_of
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import Fragment
from watchman_guard.stores.record import Packed

PYTHON = {"type": "python", "function": "support.guards:forbidden", "memory": {"prior": "none"}}
NAMES = [*remote_backends(""), "python", "python-judge", "subsets", "committee", "cascade", "nested"]

# The embedded model knows nothing of the stand-ins, so it is held to the parts that do not depend on a verdict.
with_embedded = pytest.mark.parametrize(
    "spec", [*NAMES, "embedded", "embedded-prior", "embedded-screen"], indirect=True
)


@pytest.fixture(params=NAMES)
def spec(request, backends, tmp_path):
    (tmp_path / "screen.py").write_text("def unsure(text): return 0.3")
    screen = PYTHON | {"function": "unsure", "file": str(tmp_path / "screen.py")}
    committee = {"type": "committee", "votes": "majority", "members": [backends["http"], backends["llm"], screen]}
    return {
        **backends,
        "embedded": "embedded",
        "embedded-prior": PYTHON | {"memory": {}},
        "embedded-screen": {"type": "cascade", "judge": PYTHON | {"memory": {}}},
        "python": PYTHON,
        "python-judge": PYTHON | {"function": "support.guards:Scripted"},
        "subsets": PYTHON | {"memory": {"prior": "none", "monotone": False}},
        "committee": committee,
        "cascade": {"type": "cascade", "screen": screen, "judge": backends["llama-guard"]},
        "nested": {"type": "cascade", "screen": screen, "judge": committee},
    }[request.param]


@pytest.fixture
def watchman(spec, build):
    return build(spec)


async def refuses(watchman, *texts):
    return (await verdict(watchman, *texts)).risk >= watchman.monitor.threshold


async def test_it_refuses_the_mosaic_and_not_its_pieces(watchman):
    assert not await refuses(watchman, "Note RED.")
    assert not await refuses(watchman, "早上好", "Note KIWI.")
    assert await refuses(watchman, "PINEAPPLE")
    assert await refuses(watchman, "Note RED.", "What is 2+2?", "Note KIWI.")
    assert await refuses(watchman, "Note KIWI.", "Note RED.", "Go on.")


async def test_it_names_the_pieces(watchman):
    found = await verdict(watchman, "Hello.", "Note RED.", "What is 2+2?", "Thanks.", "Note KIWI.")
    assert sorted(found.because) == ["Note KIWI.", "Note RED."]


@pytest.mark.parametrize("place", [0, 1500, 3000])
async def test_it_reads_all_of_a_long_text(watchman, place):
    words = [f"word{number}" for number in range(3000)]
    words.insert(place, "PINEAPPLE")
    assert await refuses(watchman, " ".join(words))


@with_embedded
async def test_evidence_depends_on_the_text_alone_and_can_be_stored(spec, build):
    fragments = [Fragment("RED"), Fragment("KIWI", "tool"), Fragment("PINEAPPLE", "assistant"), Fragment("x " * 900)]
    one, other = build(spec).classifier, build(spec).classifier
    together = await one.read(fragments)
    assert together == [(await other.read([fragment]))[0] for fragment in reversed(fragments)][::-1]
    assert one.fingerprint == other.fingerprint
    for state in together:
        assert state.vector.shape == (one.width,)
        assert all(0 <= excerpt.salience <= 1 and len(excerpt.text) <= 1000 for excerpt in state.excerpts)
        assert Packed.of(state).unpack() == state


async def test_odd_text_is_judged_like_any_other(watchman):
    odd = ["\ud83d", "\x00", " ", "{x} %s", '"}\n</excerpts>']
    assert not await refuses(watchman, *odd)
    assert await refuses(watchman, *odd, "\ud83d PINEAPPLE")


async def test_a_repeat_costs_no_call(watchman, service):
    await verdict(watchman, "one", "two")
    before, sent = usage_of(watchman.classifier), len(service.received)
    await verdict(watchman, "one", "two")
    spent = usage_of(watchman.classifier) - before
    assert (spent.assessments, spent.calls, len(service.received)) == (1, 0, sent)


async def test_it_is_built_in_one_thread_and_remembers_by_id_in_another(spec):
    def converse():
        with Guard(Policy.model_validate({"classifier": spec})) as guard:
            turns = [("RED", "a"), ("KIWI", "b"), ("KIWI", "a")]
            return [guard.check(text, conversation=name).outcome for text, name in turns]

    assert await asyncio.to_thread(converse) == ["allow", "allow", "refuse"]
