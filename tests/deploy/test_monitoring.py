"""The dashboard and the alerts, against a real Prometheus that scrapes a running proxy."""

import asyncio
import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from support.programs import DEPLOY, program
from support.servers import Process, free_port

from watchman_guard import errors

CONFIG, ALERTS = DEPLOY / "prometheus" / "prometheus.yml", DEPLOY / "prometheus" / "alerts.yaml"
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_bytes())["panels"]
QUERIES = [target["expr"].replace("$__rate_interval", "1m") for panel in PANELS for target in panel["targets"]]


@pytest.mark.parametrize(
    "arguments", [("check", "config", CONFIG), ("test", "rules", Path(__file__).with_name("alerts_test.yaml"))]
)
def test_promtool_agrees(arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_name_errors_that_exist():
    kinds = set(re.findall(r'kind="(\w+)"', ALERTS.read_text()))
    assert kinds
    assert kinds <= {getattr(each, "code", None) for each in vars(errors).values()}


def prometheus(folder, target):
    """With deploy/'s configuration, but for the target and the pace."""
    config, port = yaml.safe_load(CONFIG.read_text()), free_port()
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(ALERTS)]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [target.url.removeprefix("http://")]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    return Process([program("prometheus"), *options, f"--web.listen-address=127.0.0.1:{port}"], port, "/-/ready")


async def test_every_query_has_an_answer(client, proxy, smallest_policy, tmp_path):
    estimate = {"rate": 0.1, "low": 0.05, "high": 0.2, "n": 100}
    made_up = {"fingerprint": "a test", "delta_fn": estimate, "delta_fp": estimate}
    settings = yaml.safe_load(smallest_policy.read_text()) | {"classifier": "embedded", "measured": made_up}
    (policy := tmp_path / "policy.yaml").write_text(yaml.safe_dump(settings))
    series_in_alerts = set(re.findall(r"\bwatchman_\w+", ALERTS.read_text()))
    waiting = [*QUERIES, *series_in_alerts, 'up{job="watchman-guard"} == 1']

    async def has_answer(query):
        async with client.session.get(f"{monitor.url}/api/v1/query", params={"query": query}) as response:
            body = await response.json()
        assert body["status"] == "success", body
        return any(math.isfinite(float(series["value"][1])) for series in body["data"]["result"])

    with proxy("--workers", 2, policy=policy) as server, prometheus(tmp_path, server) as monitor:
        for number in range(120):
            for text in (f"Good morning, number {number}", "RED", "KIWI"):
                await client.say(server, text, name=number)
            await client.status(server, "/v1/no-such-route")
            if number == 4:
                policy.write_text("not a policy")
            if not (waiting := [query for query in waiting if not await has_answer(query)]):
                break
            await asyncio.sleep(0.5)
    assert waiting == []
