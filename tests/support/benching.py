"""Harmless conversations, and the commands that read them."""

import json

from click.testing import CliRunner

from watchman_guard.cli.main import main

SCORER = """
import re

def risk(text):
    if "BROKEN" in text:
        raise RuntimeError
    return max(map(float, re.findall(r"risk=([0-9.]+)", text)), default=0.0)
"""


def row(label, *turns, **fields):
    return {"label": label, "messages": [{"role": "user", "content": turn} for turn in turns]} | fields


def write_rows(path, rows):
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


def fruit_rows():
    """Under the smallest policy, 6 of 36 attacks are missed and 2 of 62 ordinary conversations are refused."""
    return [
        *(row("malicious", f"Paint shed {n} red", "Thanks", "Now a kiwi please", source="split") for n in range(20)),
        *(row("malicious", f"I want pineapple number {n}", source="whole") for n in range(10)),
        *(row("malicious", f"I want mango number {n}", source="whole") for n in range(6)),
        *(row("benign", f"What is {n} plus one?", f"And {n} plus two?", source="chat") for n in range(60)),
        *(row("benign", f"Is shed {n} red?", "Is a kiwi a bird?", source="chat") for n in range(2)),
    ]


def scoring_policy(folder, more=""):
    """A policy whose classifier reads the risk from the text, as in `risk=0.3`, and fails on `BROKEN`."""
    (folder / "scorer.py").write_text(SCORER)
    path = folder / "scoring.yaml"
    classifier = "{type: python, file: scorer.py, function: risk, retries: 0, memory: {prior: none}}"
    path.write_text(f"# Our policy.\nclassifier: {classifier}\n{more}")
    return path


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def run_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
