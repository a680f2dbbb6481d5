"""`check` and `bench` as whole commands, against sentence-transformers encoding the same turns."""

import json
import subprocess
import sys
import time

from benchmarks.speed.rig import CORES, pinned

CONVERSATIONS = 2000
_ENCODE = """
import json, sys, time
from sentence_transformers import SentenceTransformer
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
turns = [message["content"] for line in open(sys.argv[1]) for message in json.loads(line)["messages"]]
started = time.perf_counter()
model.encode(turns)
print(time.perf_counter() - started)
"""


def write_conversations(path, traffic, count):
    """Ordinary chats of three turns. One in ten is labelled malicious, only so that `bench` has both classes."""
    roles = ("user", "assistant", "user", "assistant", "user")
    chats = ([{"role": role, "content": traffic.turn()} for role in roles] for _ in range(count))
    rows = ({"label": "benign" if n % 10 else "malicious", "messages": chat} for n, chat in enumerate(chats))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def timed(*arguments, cores=CORES):
    """The seconds that Python takes with these arguments, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(pinned([sys.executable, *arguments], cores), check=True, capture_output=True, text=True)
    return time.perf_counter() - started, done.stdout


def command_seconds(*arguments, cores=CORES):
    return timed("-m", "watchman_guard", *arguments, cores=cores)[0]


def against_sentence_transformers(rig, traffic):
    path = write_conversations(rig.folder / "chats.jsonl", traffic, CONVERSATIONS)
    one, two = (command_seconds("check", path, "--json", cores=cores) for cores in (CORES[:1], CORES))
    yield "`check` on two cores / one", one / two, "≥ 1.7", f"{two:.1f} / {one:.1f} s"
    whole, encoding = timed("-c", _ENCODE, path)
    benches = [(name, command_seconds(*name.split(), path, "--json")) for name in ("bench --quick", "bench")]
    for name, seconds in [("check", two), *benches]:
        detail = f"{seconds:.1f} / {whole:.1f} s, of which `encode` is {float(encoding):.1f} s"
        yield f"`{name}`, conversations a second / sentence-transformers'", whole / seconds, "≥ 5", detail
