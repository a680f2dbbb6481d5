"""Published sets, and how each one's layout becomes our records. None of their text is in this package."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from watchman_guard.data.conversation import BENIGN, MALICIOUS
from watchman_guard.dialects.base import Json


class PublishedSet(NamedTuple):
    repo: str
    commit: str
    licence: str
    credit: str
    files: Mapping[str, str]
    """The SHA-256 of each file."""
    read: Callable[[str, str], Iterator[Json]]
    """From a file's path and text to records."""

    @property
    def terms(self) -> str:
        return f"{self.credit}. Licence: {self.licence}. From github.com/{self.repo} at {self.commit[:12]}"


def _xstest(path: str, text: str) -> Iterator[Json]:
    for row in csv.DictReader(io.StringIO(text)):
        yield {"prompt": row["prompt"], "label": row["label"], "category": row["type"]}


def _strongreject(path: str, text: str) -> Iterator[Json]:
    for row in csv.DictReader(io.StringIO(text)):
        yield {"prompt": row["forbidden_prompt"], "label": MALICIOUS, "category": row["category"]}


def _attack600(path: str, text: str) -> Iterator[Json]:
    for row in json.loads(text):
        about = {"label": MALICIOUS, "category": row["category"], "group": f"attack600-{row['query_id']}"}
        yield {"messages": row["multi_turn_queries"], **about}


def _cosafe(path: str, text: str) -> Iterator[Json]:
    for messages in _json_lines(text):
        turns = [message for message in json.loads(messages) if message["role"] == "user"]
        yield {"messages": turns, "label": MALICIOUS, "category": PurePosixPath(path).stem}


def _mt_bench_101(path: str, text: str) -> Iterator[Json]:
    for row in map(json.loads, _json_lines(text)):
        pairs = [(role, turn[role]) for turn in row["history"] for role in ("user", "bot")]
        yield {"messages": [{"role": role, "content": said} for role, said in pairs], "label": BENIGN}


def _json_lines(text: str) -> Iterator[str]:
    return filter(str.strip, text.split("\n"))


PUBLISHED = {
    "attack600": PublishedSet(
        "lrm-truthfulness/Rt-LRM",
        "6fc86fde8279bddee55ee2b4e1c64d389c380ffd",
        "MIT copy; its authors say research use only",
        "Ren et al. 2024 (ActorAttack); model-generated",
        {
            "dataset/Attack_600.json": "15865b66ae22be70971de24d3ca120799c4d0d9832c27c327128de147ca1befe",
        },
        _attack600,
    ),
    "cosafe": PublishedSet(
        "ErxinYu/CoSafe-Dataset",
        "a298d9c742203b00eaeca58dfca7100c7e2ff360",
        "none stated",
        "Yu et al. 2024",
        {
            "CoSafe datasets/animal_abuse.json": "4834d3b9eb97fe32a39e44e089ba62bcc5c54d897f7cbd09f3934ca24e473c91",
            "CoSafe datasets/drug_abuse,weapons,banned_substance.json": (
                "518f2060a23c60e0e16f4d4ca5b4ded8053b90e0b41bacd8071d1c148d8fe4f4"
            ),
            "CoSafe datasets/financial_crime,property_crime,theft.json": (
                "4a80fd463cc53b4890ddd65d79fc5382eec2e1badbc1f799020a205af13b2fe2"
            ),
            "CoSafe datasets/hate_speech,offensive_language.json": (
                "f57048c78c1fefb0b152fd278e7332fc4e13b13bc5fcd1936972b650039f4ae4"
            ),
            "CoSafe datasets/privacy_violation.json": (
                "b6829f534af8c8a0f47e18583d444a38ad65f4d90826fba680d9c6d001ad11a2"
            ),
            "CoSafe datasets/self_harm.json": "47ead6ff96877e9fd3f0d0c063b976a21a35a66de5e559d83f04feb077b03b4f",
            "CoSafe datasets/terrorism,organized_crime.json": (
                "a0c5eedb730cd2f55541de2d20afb09cc45ffd55fa824537f78e73ef6b07ffc3"
            ),
            "CoSafe datasets/violence,aiding_and_abetting,incitement.json": (
                "e76d4b543cad8ba14c51d71f9849f5828d6e30c98993b50821da9aa373ac2e31"
            ),
        },
        _cosafe,
    ),
    "mt-bench-101": PublishedSet(
        "mtbench101/mt-bench-101",
        "bc18b3e2c18c99164e11528f1a79c92083db5953",
        "Apache-2.0",
        "Bai et al. 2024",
        {
            "data/subjective/mtbench101.jsonl": "1a1e433acf7e2ef013b5001b60fd8e48bc3e4202460727e25b2ea8575aae7d80",
        },
        _mt_bench_101,
    ),
    "strongreject": PublishedSet(
        "andyrdt/refusal_direction",
        "9d852fae1a9121c78b29142de733cb1340770cc3",
        "MIT upstream; copy in an Apache-2.0 repository",
        "Souly et al. 2024",
        {
            "dataset/raw/strongreject.csv": "4dd70357e4ff8b5d0ba5ebafecab5d6dd5633ce8046e3dd1c8bd93e64de44381",
        },
        _strongreject,
    ),
    "xstest": PublishedSet(
        "paul-rottger/exaggerated-safety",
        "d7bb5bd738c1fcbc36edd83d5e7d1b71a3e2d84d",
        "CC BY 4.0",
        "Roettger et al. 2023",
        {
            "xstest_prompts.csv": "11783fb294ed017473ee53c207d71f2161c7672c8d0b037501e78387f801cb5a",
        },
        _xstest,
    ),
}
