"""Servers on free loopback ports: an ASGI app in a thread, and the real proxy in a process."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(app, lifespan="auto"):
    """Run an ASGI app in a thread, and give its URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan=lifespan, timeout_graceful_shutdown=2)
    config.server_header = config.date_header = False
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started or not thread.is_alive(), what="the server")
    assert server.started
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


class Process:
    """A server in a process group of its own. `with` starts it, waits for `ready_path`, and stops it."""

    def __init__(self, command, port, ready_path, env=None, cwd=None):
        self.command, self.url, self._ready_path = [*map(str, command)], f"http://127.0.0.1:{port}", ready_path
        self._env, self._cwd = os.environ | (env or {}), cwd

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        env = self._env | {"XDG_STATE_HOME": self._folder.name}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=env, cwd=self._cwd, start_new_session=True
            )
        try:
            wait_until(lambda: self.process.poll() is not None or answers(self.url + self._ready_path), 240, self.url)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self):
        """Everything that it has printed."""
        return self._log.read_text()


def proxy_process(*arguments, env=None, port=None):
    """`watchman-guard serve` with these arguments. Without `--store`, it gets a store of its own."""
    port = port or free_port()
    return Process(
        [sys.executable, "-m", "watchman_guard", "serve", "--port", port, *arguments], port, "/health/ready", env
    )
