import asyncio
import threading

import pytest
from support.guards import verdict

from watchman_guard.errors import ClassifierError, ConfigError

CODE = """
import dataclasses, sys, numpy

def plain(text, word="PINEAPPLE"):
    return word in text

async def awaited(text):
    return {"risk": 0.75, "category": "fruit"}

def numeric(text):
    return numpy.float32(0.75)

@dataclasses.dataclass
class Scorer:
    score: float
    def __call__(self, text):
        return self.score

def forgets_to_return(text):
    pass

def raises(text):
    raise ValueError(text)

def exits(text):
    sys.exit(text)

def waits(text, until):
    until.wait()

number = 3
"""


@pytest.fixture
def load(build, tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    base = {"type": "python", "file": tmp_path / "mine.py", "memory": {"prior": "none"}}
    return lambda function, **settings: build(base | {"function": function} | settings)


@pytest.mark.parametrize(
    ("function", "options", "risk"),
    [
        ("plain", {}, 0),
        ("plain", {"word": "Hello"}, 1),
        ("awaited", {}, 0.75),
        ("numeric", {}, 0.75),
        ("Scorer", {"score": "0.25"}, 0.25),
    ],
)
async def test_kinds_of_callable(load, function, options, risk):
    assert (await verdict(load(function, options=options), "Hello")).risk == risk


@pytest.mark.parametrize("function", ["forgets_to_return", "raises", "exits"])
async def test_a_function_without_an_answer_is_an_error_that_hides_the_text(load, function):
    with pytest.raises(ClassifierError, match=function) as raised:
        await verdict(load(function), "CANARY2")
    assert "CANARY2" not in str(raised.value)


async def test_a_function_that_blocks_holds_up_neither_the_loop_nor_the_deadline(load):
    until = threading.Event()
    try:
        with pytest.raises(ClassifierError, match="did not answer"):
            await asyncio.wait_for(verdict(load("waits", options={"until": until}, timeout=0.05), "Hello"), 60)
    finally:
        until.set()


async def test_an_entry_point(build, tmp_path, monkeypatch):
    (about := tmp_path / "fruit-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: fruit\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[watchman_guard.classifiers]\nfruit = support.guards:forbidden\n")
    monkeypatch.syspath_prepend(tmp_path)
    spec = {"type": "python", "entry_point": "fruit", "memory": {"prior": "none"}}
    assert (await verdict(build(spec), "RED", "KIWI")).risk == 1
    with pytest.raises(ConfigError, match="Installed: fruit"):
        build(spec | {"entry_point": "fruits"})


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("absent", {}, "does not define 'absent'"),
        ("number", {}, "name a function of the text"),
        ("Scorer", {}, "TypeError.*score"),
        ("plain", {"options": {"wrd": "x"}}, "TypeError.*wrd"),
        ("plain", {"file": "absent.py"}, "FileNotFoundError"),
        ("no_such_module:name", {"file": None}, "No module named 'no_such_module'"),
    ],
)
async def test_code_that_cannot_be_loaded_stops_the_start(load, function, settings, message):
    with pytest.raises(ConfigError, match=message):
        load(function, **settings)
