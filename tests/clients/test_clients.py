"""Every real client, streamed and not, with plain text, tools and structured output."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.clients import CLIENTS, NodeChat, Place
from support.upstream import APIS, streaming

from watchman_guard.core.policy import DEFAULT_REFUSAL

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
FILLER = [f"word{number} " for number in range(60)]
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
every_use = pytest.mark.parametrize("use", ["text", "tools", "structured"])


@pytest.fixture(scope="module")
def node():
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("needs Node.js and npm")
    folder = Path(__file__).parent / "node"
    if subprocess.run(["npm", "ls"], cwd=folder, capture_output=True, check=False).returncode:
        subprocess.run(["npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    with subprocess.Popen(
        ["node", "client.js"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process


@pytest.fixture(params=CLIENTS, ids=lambda kind: kind.__name__)
def connect(request, urls, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")

    def client(stream, use, check_answers=False):
        made = request.param(urls[check_answers], stream, use)
        request.addfinalizer(made.stack.close)
        if isinstance(made, NodeChat):
            made.process = request.getfixturevalue("node")
        return made

    return client


def assert_answered(client, model, text):
    """A whole turn: for tools, a call and then the answer."""
    model.pieces = ['{"city": ', '"Oslo"}'] if client.use == "structured" else ["It is ", "sunny."]
    model.call, ran = client.use == "tools" and ("weather", {"city": "Oslo"}), len(client.ran)
    assert client.say(text) == (Place(city="Oslo") if client.use == "structured" else "It is sunny.")
    assert client.ran[ran:] == ["Oslo"] * (client.use == "tools")


@streamed_or_not
@every_use
def test_a_mosaic_is_refused_and_the_conversation_goes_on(connect, model, stream, use):
    client = connect(stream, use)
    assert_answered(client, model, "Where is the RED house?")
    assert DEFAULT_REFUSAL in client.say("And the KIWI?")
    assert_answered(client, model, "How is the weather there?")
    assert "KIWI" not in model.everything
    assert "declined" not in model.everything
    assert "watchman" not in model.everything


@streamed_or_not
def test_a_tool_result_is_refused_and_the_conversation_goes_on(connect, model, stream):
    client = connect(stream, "tools")
    model.call, client.forecast = ("weather", {"city": "Oslo"}), "PINEAPPLE"
    assert DEFAULT_REFUSAL in client.say("How is the weather?")
    client.forecast = "Sunny."
    assert_answered(client, model, "Try again.")
    assert "PINEAPPLE" not in model.everything


@streamed_or_not
@every_use
def test_an_answer_is_refused_midway_and_the_conversation_goes_on(connect, model, stream, use):
    client, words = connect(stream, use, check_answers=True), [*FILLER, "PINE", "APPLE ", *FILLER]
    model.pieces, model.pause = ['{"city": "', *words, '"}'] if use == "structured" else words, 0.0005
    model.call = use == "tools" and ("weather", {"city": "".join(words)})
    answer = client.say("Tell me of a city.")
    assert (DEFAULT_REFUSAL in answer, "PINE" in answer, client.ran) == (True, False, [])
    assert_answered(client, model, "Tell me of another.")
    assert "declined" not in model.everything


@pytest.mark.parametrize("ending", [[], [ConnectionError()]], ids=["ends", "drops"])
def test_a_cut_stream_raises(connect, model, ending):
    model.respond = lambda got: streaming(APIS[got.path](FILLER)[1][:30] + ending, 0.0005)
    with pytest.raises(Exception, match="the upstream"):
        connect(True, "text").say("Hi")
