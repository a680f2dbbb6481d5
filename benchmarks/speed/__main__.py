import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))  # The servers and mocks of the tests are used here too.

from benchmarks.speed import offline, proxy, scaling
from benchmarks.speed.rig import ROOT, Rig
from benchmarks.speed.traffic import Traffic

MEASURES = {
    "litellm": proxy.against_litellm,
    "relay": proxy.against_bare_relay,
    "history": proxy.long_histories,
    "long": proxy.long_messages,
    "start": proxy.start_up,
    "offline": offline.against_sentence_transformers,
    "routes": scaling.routes,
    "stores": scaling.stores,
    "backends": scaling.backends,
    "commands": scaling.commands,
}


def main():
    parser = argparse.ArgumentParser(description="Needs Linux, two idle cores, and the environments of `make test`.")
    parser.add_argument("measures", nargs="*", help=f"any of: {', '.join(MEASURES)}. Left out, all")
    parser.add_argument("--texts", default=ROOT.parent / "shared/corpus/dev/mt-bench-101.jsonl", help="ordinary chats")
    arguments = parser.parse_args()
    print("| Measure | Result | Target | Detail |\n|---|---|---|---|")
    for name in arguments.measures or MEASURES:
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
            for what, figure, target, detail in MEASURES[name](rig, Traffic(arguments.texts)):
                print(f"| {what} | {figure:.{0 if figure >= 100 else 2}f} | {target} | {detail} |", flush=True)


main()
