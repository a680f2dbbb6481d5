"""Every snippet in the docs is run, or where it needs a server or a long run, parsed by the real command."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support.servers import proxy_process

from watchman_guard.cli.main import main
from watchman_guard.core.policy import Policy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_POLICIES = ("providers.md", "litellm.md")  # Their YAML is run by tests/providers and tests/clients.
DOCUMENTED_URL = "http://127.0.0.1:8080"


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.S | re.M)
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(pattern.findall(page.read_text()))
    ]


@pytest.fixture(scope="module")
def proxy(smallest_policy):
    with proxy_process("--policy", smallest_policy) as process:
        yield process


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    return tmp_path


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, proxy, checkout):
    command = [sys.executable, "-c", code.replace(DOCUMENTED_URL, proxy.url)]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("code", [block for block in blocks("sh") if block.values[0].startswith("curl")])
def test_curl_gets_an_answer(code, proxy):
    answer = json.loads(subprocess.check_output(code.replace(DOCUMENTED_URL, proxy.url), shell=True))
    assert "error" not in answer


@pytest.mark.parametrize("code", [block for block in blocks("yaml") if not block.id.startswith(NOT_POLICIES)])
def test_policies_load(code, checkout):
    (path := checkout / "snippet.yaml").write_text(code)
    assert Policy.load(path).version == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_shown(page):
    for line in re.findall(r"^\s*(?:\.venv/bin/)?watchman-guard (.*)", page.read_text().replace("\\\n", " "), re.M):
        command, words = main, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
