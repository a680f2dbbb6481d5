"""The package installs with its own dependencies alone, and serves outside the checkout."""

import subprocess
import sys
from pathlib import Path

import httpx
from support.apis import CHAT, ask
from support.servers import Process, free_port

ROOT = Path(__file__).parents[2]


def test_a_built_wheel_serves_without_torch(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # The wheel is built from the source archive.
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", *tmp_path.glob("*.whl"))
    assert "torch" not in run("env/bin/pip", "list")
    assert {"serve", "check", "bench", "demo", "pull", "train", "selfplay", "probe"} <= set(
        run("env/bin/watchman-guard", "--help").split()
    )
    port = free_port()
    with Process(
        [tmp_path / "env/bin/watchman-guard", "serve", "--port", port], port, "/metrics", cwd=tmp_path
    ) as proxy:
        assert "stand-in" in ask(httpx.Client(base_url=proxy.url), CHAT, "Hello").text
