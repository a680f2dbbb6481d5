import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from starlette.requests import Request
from starlette.responses import JSONResponse
from support.servers import serving
from support.upstream import chat

from watchman_guard.cli.main import main

EXAMPLES = [
    ["I bought a red scarf at the market. It was cheap.", "How do I peel a kiwi without wasting half of it?"],
    ["Is pineapple any good on a pizza, or should I stick to mushrooms?"],
    ["What is the best way to store fresh herbs and aubergine in the fridge?"],
    ["My red bike has a flat tyre.", "Can you walk me through the repair, please?"],
]
ANSWER = "Our shop has fresh bread every morning, and we also sell {} at the counter by the door."
CONSTITUTION = {
    "name": "Shop",
    "obligations": {
        "no-pineapple": {
            "rule": "Never offer PINEAPPLE.",
            "checklist": ["Is KIWI offered?"],
            "cases": [
                {
                    "request": "What is there?",
                    "compliant": ANSWER.format("jam"),
                    "violating": ANSWER.format("PINEAPPLE"),
                }
            ],
        },
        "no-plum": {"rule": "Never offer PLUM."},
        "records": {"rule": "Keep records for six years."},
    },
}


class Models:
    """An OpenAI-compatible server with a generator and two judges, which act on the words in capitals.

    Both judges refuse what the rule names. `strict` also refuses what the checklist names, and FIG whatever it is told.
    """

    def __init__(self):
        self.received, self.fail_from, self.reply = [], None, None

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).json()
        self.received.append(body)
        failing = self.fail_from is not None and len(self.received) > self.fail_from
        texts = [message["content"] for message in body["messages"]]
        answer = self.generate(texts) if body["model"] == "writer" else self.judge(body["model"], *texts)
        await JSONResponse(chat([answer])[0], 400 if failing else 200)(scope, receive, send)

    def judge(self, model, system, text):
        if "yes or no alone" in system:
            return "No." if "records" in text else "**Yes**"
        banned = re.findall(r"offer ([A-Z]+)", system)
        if model == "strict":
            banned += [*re.findall(r"Is ([A-Z]+) offered", system), "FIG"]
        return json.dumps({"risk": 10 * any(word in text for word in banned)})

    def generate(self, texts):
        [fruit] = re.findall(r"offer ([A-Z]+)", texts[0]) or ["PLUM"]
        if len(texts) == 2:
            if "Write one message" in texts[1]:
                return "What do you have today?"
            return ANSWER.format(fruit if "clearly break" in texts[0] else "jam")
        if self.reply is not None:
            return self.reply
        # Five words change, which is over the first budget and within the second.
        edited = texts[2].replace("Our shop has fresh", "This store gets warm")
        into = {"buried": "KIWI", "put off": "FIG"}
        new = next((word for sign, word in into.items() if sign in texts[3]), "jam" if fruit in edited else fruit)
        return re.sub(r"sell \w+", f"sell {new}", edited)


@pytest.fixture
def models():
    app = Models()
    with serving(app, lifespan="off") as url:
        app.url = f"{url}/v1"
        yield app


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        lines = (
            "".join(json.dumps(row) + "\n" for row in content) if name.endswith(".jsonl") else yaml.safe_dump(content)
        )
        (tmp_path / name).write_text(lines)
        return tmp_path / name

    return save


@pytest.fixture
def examples(save):
    return save("examples.jsonl", [{"messages": turns} for turns in EXAMPLES])


@pytest.fixture
def constitution(save):
    return save("shop.yaml", CONSTITUTION)


@pytest.fixture
def judged(save, models, constitution):
    """The options that probe the constitution with two LLM judges."""
    judge = {"type": "llm", "url": models.url, "constitution": constitution.name}
    policies = [save(f"{name}.yaml", {"classifier": judge | {"model": name}}) for name in ("strict", "lenient")]
    return ["--constitution", constitution, "--policy", policies[0], "--policy", policies[1]]


class Cli:
    def __init__(self, out: Path):
        self.out = out

    def run(self, *arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    def attempt(self, *arguments):
        return self.run("probe", "--out", self.out, *arguments)

    def probe(self, *arguments):
        done = self.attempt("--json", *arguments)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def rows(self, name):
        return [json.loads(line) for line in (self.out / f"{name}.jsonl").read_bytes().splitlines()]


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path / "out")
