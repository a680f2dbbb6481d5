"""Programs that scripts/test-tools.sh installs, and real Redis servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.servers import free_port, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    """The path of a program. Where it is missing, the test skips."""
    folders = os.pathsep.join([str(Path(sys.prefix, "tools", "bin")), os.environ.get("PATH", "")])
    return shutil.which(name, path=folders) or pytest.skip(f"needs {name}: run scripts/test-tools.sh")


class Redis:
    """A server with `config` as its file and then `options`. It can be killed, and started again on the same data."""

    def __init__(self, *options, config="save ''", name="redis-server"):
        self.port, self._options, self._config, self._program = free_port(), options, config, program(name)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.admin = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 1))

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        (self.folder / "redis.conf").write_text(self._config + "\n")
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        self.admin.close()
        self._folder.cleanup()

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder, "--logfile", "log"]
        command = [self._program, self.folder / "redis.conf", *self._options, *place]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: self.process.poll() is not None or self._listening(), what="Redis")
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, 9)  # With any child that is writing a file.
        self.process.wait()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def deployed_redis(*options):
    """A server with the settings that deploy/ gives it."""
    return Redis(*options, config=(DEPLOY / "kubernetes" / "redis.conf").read_text())


@contextmanager
def redis_cluster(size=3, with_replica=False):
    """The primaries, and then the first one's replica."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(size + with_replica)]
        nodes = [stack.enter_context(Redis("--cluster-enabled", "yes", "--cluster-port", bus)) for bus in buses]
        for index, node in enumerate(nodes[:size]):
            first, last = 16384 * index // size, 16384 * (index + 1) // size - 1
            node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            node.admin.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for node in nodes[1:]:
            node.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: all(node.admin.cluster("info")["cluster_state"] == "ok" for node in nodes), what="a cluster")
        if with_replica:
            nodes[0].admin.config_set("repl-diskless-sync-delay", 0)
            nodes[-1].admin.cluster("replicate", nodes[0].admin.cluster("myid"))
            wait_until(lambda: nodes[-1].admin.info("replication")["master_link_status"] == "up")
        yield nodes


@contextmanager
def redis_sentinel():
    """A sentinel that watches the service `guard`, its primary, and the primary's replica."""
    with (
        Redis("--repl-diskless-sync-delay", 0) as primary,
        Redis("--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        wait_until(lambda: primary.admin.info("replication").get("slave0", {}).get("state") == "online")
        config = f"sentinel monitor guard 127.0.0.1 {primary.port} 1\nsentinel down-after-milliseconds guard 600000"
        with Redis("--sentinel", config=config) as sentinel:
            yield sentinel, primary, replica
