"""The servers under test. Each is pinned to one core; the load and the mock model share another."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml
from support.servers import Process, free_port, proxy_process

from benchmarks.speed.load import KEY

ROOT = Path(__file__).parents[2]
RULES = ROOT / "benchmarks" / "speed" / "rules.yaml"
CORES = sorted(os.sched_getaffinity(0))[:2]
_LITELLM = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
}


def pinned(command, cores):
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def cpu_seconds(server):
    """Scheduler time, which is exact where `cpu_times` counts in ticks."""
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def resident_megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        os.sched_setaffinity(0, CORES[1:])
        self.mock = self._start(self._peer("mock", "off"), CORES[1:])

    def bare(self):
        return self._start(self._peer("bare", "on", MOCK_URL=self.mock.url))

    def guard(self, *arguments, cores=CORES[:1]):
        return self._start(proxy_process("--upstream", self.mock.url + "/v1", *arguments), cores)

    def litellm(self):
        model = {"model": "openai/m", "api_base": self.mock.url + "/v1", "api_key": KEY}
        config = {"model_list": [{"model_name": "m", "litellm_params": model}], "general_settings": {"master_key": KEY}}
        (path := self.folder / "litellm.yaml").write_text(yaml.safe_dump(config))
        port = free_port()
        command = [ROOT / ".venv/litellm-proxy/bin/litellm", "--config", path, "--host", "127.0.0.1", "--port", port]
        return self._start(Process([*command, "--telemetry", "False"], port, "/health/liveliness", _LITELLM))

    def _peer(self, name, lifespan, **env):
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", f"benchmarks.speed.peers:{name}", "--port", port]
        command += ["--no-access-log", "--lifespan", lifespan, "--timeout-keep-alive", 600]
        return Process(command, port, "/v1/models", env | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"})

    def _start(self, server, cores=CORES[:1]):
        server.command = pinned(server.command, cores)
        return self.enter_context(server)
