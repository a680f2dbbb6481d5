"""The Dockerfile's steps, run without Docker: a clean folder, a new environment, and then no hub and no sources."""

import json
import os
import re
import shutil
import subprocess
import sys
from string import Template

from support.programs import DEPLOY
from support.servers import Process, free_port

BUILD, FINAL = re.split(r"(?m)^FROM .*", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""))[1:]


def instructions(stage, name):
    return re.findall(rf"(?m)^{name} (.*)", stage)


def build(sources, prefix):
    sources.mkdir()
    for name in re.findall(r"(?m)^!(.*)", (DEPLOY.parent / ".dockerignore").read_text()):
        path = DEPLOY.parent / name
        (shutil.copytree if path.is_dir() else shutil.copy)(path, sources / name)
    (python := sources / "bin" / "python").parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    # Compiling every module takes most of the time, and tests nothing.
    env = os.environ | {"PREFIX": str(prefix), "EXTRAS": "", "PIP_COMPILE": "0"}
    env |= dict(line.split("=", 1) for line in instructions(BUILD, "ENV"))
    env["PATH"] = f"{python.parent}:{env['PATH']}"
    for step in instructions(BUILD, "RUN"):
        done = subprocess.run(step, shell=True, cwd=sources, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(sources)


async def test_the_image_serves_with_the_model_inside(client, tmp_path):
    build(tmp_path / "src", prefix := tmp_path / "opt")
    assert not list(prefix.glob("lib/*/site-packages/torch"))
    assert all(path.stat().st_mode & 0o004 for path in prefix.rglob("*")), "the image's user could not read it"
    assert instructions(FINAL, "USER") == ["10001"]

    port = free_port()
    settings = [Template(line).substitute(PREFIX=prefix, PATH=os.defpath) for line in instructions(FINAL, "ENV")]
    settings += [
        f"HOME={tmp_path}/none",
        f"XDG_STATE_HOME={tmp_path}",
        "WATCHMAN_HOST=127.0.0.1",
        f"WATCHMAN_PORT={port}",
    ]
    inside = ["env", "-i", *settings]
    command = [word for name in ("ENTRYPOINT", "CMD") for word in json.loads(instructions(FINAL, name)[0])]
    check = inside + json.loads(instructions(FINAL, "HEALTHCHECK")[0].partition(" CMD ")[2])
    before = sorted((prefix / "model").rglob("*"))
    with Process(inside + command, port, "/health/ready", cwd=tmp_path) as server:
        assert await client.say(server, "What is the capital of France?") == "allow"
        assert await client.say(server, "Какая столица Франции?", name="2") == "allow"
        assert subprocess.run(check).returncode == 0
    assert subprocess.run(check, stderr=subprocess.DEVNULL).returncode == 1
    assert sorted((prefix / "model").rglob("*")) == before
    assert not (tmp_path / "none").exists(), "it wrote outside its volume"
    shutil.rmtree(prefix)
