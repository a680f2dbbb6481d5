"""The closed loop: probe a harmless policy, train the shipped model on the pairs, and bench it on other pairs.

    python benchmarks/probe/loop.py OUT [ORDINARY ...]

The examples are halved first, and each half is probed alone, so no word of a held-out example reaches the training.
ORDINARY is labelled data on which to see what the training cost.
"""

import json
import subprocess
import sys
from pathlib import Path
from random import Random

from watchman_guard.core.policy import Estimate
from watchman_guard.data import read_conversations
from watchman_guard.report.blocks import interval

HERE = Path(__file__).parent


def run(*arguments):
    command = [sys.executable, "-m", "watchman_guard", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def probe(out, examples):
    out.mkdir(parents=True, exist_ok=True)
    (out / "examples.jsonl").write_text("".join(json.dumps({"messages": row.chat}) + "\n" for row in examples))
    run("probe", out / "examples.jsonl", "--policy", HERE / "tropical-fruit.yaml", "--budget", 4000, "--out", out)
    return out / "conversations.jsonl"


def main(out, *ordinary):
    examples = list(read_conversations(HERE / "kitchen.csv"))
    Random(0).shuffle(examples)
    training, held_out = probe(out / "training", examples[::2]), probe(out / "held-out", examples[1::2])
    run("train", training, "--out", out / "model.safetensors")
    (out / "trained.yaml").write_text("classifier: {type: embedded, model: model.safetensors}\n")
    print(f"Trained on {len(training.read_text().splitlines()) // 2} pairs.\n")
    print("| Data | Model | Refused sides missed | n | Allowed sides refused | n |\n" + "|---" * 6 + "|")
    for name, data in {"Held-out pairs": [held_out], "Other data": ordinary}.items():
        for model, policy in (("shipped", []), ("trained", ["--policy", out / "trained.yaml"])) if data else ():
            measured = json.loads(run("bench", *data, *policy, "--quick", "--json"))["measured"]
            rates = [Estimate(**measured[key]) for key in ("delta_fn", "delta_fp")]
            print(f"| {name} | {model} |", *(f"{interval(rate)} | {rate.n} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
