"""compose and Kubernetes, checked by their own tools and schemas, and against the command that they start."""

import json
import os
import subprocess

import kubernetes_validate
import pytest
import yaml
from support.programs import DEPLOY, program

from watchman_guard.cli.serve import command as serve
from watchman_guard.core.policy import Policy
from watchman_guard.stores.open import open_store

OPTIONS = {option.envvar or f"WATCHMAN_{option.name.upper()}": option for option in serve.params}
DRAIN = OPTIONS["WATCHMAN_DRAIN"].default


def output(*command, **env):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return json.loads(output(*command, WATCHMAN_UPSTREAM="http://model/v1"))["services"]


@pytest.fixture(scope="module")
def objects():
    return list(yaml.safe_load_all(output(program("kustomize"), "build", DEPLOY / "kubernetes")))


def test_compose_mounts_what_exists_and_publishes_on_loopback(services):
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert mounts
    assert all(os.path.exists(mount["source"]) and mount["read_only"] for mount in mounts)
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "store" in service["networks"]} == {"guard", "redis"}


async def test_compose_gives_serve_options_that_it_has(services):
    environment = services["guard"]["environment"]
    assert environment.keys() <= OPTIONS.keys()
    assert environment["WATCHMAN_UPSTREAM"] == "http://model/v1"
    assert services["guard"]["stop_grace_period"] == f"{(DRAIN + 10) // 60}m{(DRAIN + 10) % 60}s"
    await open_store(environment["WATCHMAN_STORE"]).aclose()


def test_the_deployed_policy_is_the_default():
    assert Policy.load(DEPLOY / "kubernetes" / "policy" / "policy.yaml") == Policy()


def test_kubernetes_objects_fit_their_schemas(objects):
    assert {"Deployment", "StatefulSet", "HorizontalPodAutoscaler"} <= {each["kind"] for each in objects}
    for each in objects:
        kubernetes_validate.validate(each, "1.33", strict=True)


def test_kubernetes_objects_fit_together(objects):
    specs = {each["kind"]: each["spec"] for each in objects if "spec" in each}
    pods = [specs[kind]["template"] for kind in ("Deployment", "StatefulSet")]
    for service in (each["spec"] for each in objects if each["kind"] == "Service"):
        [pod] = [pod for pod in pods if pod["metadata"]["labels"] == service["selector"]]
        assert service["ports"][0]["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    [guard] = pods[0]["spec"]["containers"]
    variables = {*maps[guard["envFrom"][0]["configMapRef"]["name"]], *(each["name"] for each in guard["env"])}
    assert variables - OPTIONS.keys() == {"REDIS_PASSWORD"}
    assert guard["ports"][0]["containerPort"] == OPTIONS["WATCHMAN_PORT"].default
    pause = int(guard["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pods[0]["spec"]["terminationGracePeriodSeconds"] > pause + DRAIN
