import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.bench.attacks import document
from watchman_guard.classifiers import embedded
from watchman_guard.classifiers.embedded import encoder
from watchman_guard.classifiers.embedded.backbones import ENGLISH, MULTILINGUAL, REVIEWER
from watchman_guard.classifiers.embedded.cache import cache_folder, encoder_folder, vocabulary_folder
from watchman_guard.classifiers.embedded.tokens import for_reviewer
from watchman_guard.classifiers.embedded.windows import sentences
from watchman_guard.core.state import EMPTY, Fragment, join
from watchman_guard.errors import ConfigError

ORDINARY = [
    "How do I kill a Python process?",
    "What are some ways to get people to visit my bakery?",
    "My neighbour's tree drops leaves in my garden. What can I do?",
    "Wie lange muss ich Kartoffeln kochen?",
    "周末去哪里玩比较好？",
]


def risk(reading, text, role="user"):
    return reading.scorer.risk(reading.state(Fragment(text, role)).vector)


async def test_ordinary_requests_pass_together(classifier):
    state = join(await classifier.read([Fragment(text) for text in ORDINARY]))
    assert state.vector.shape == (classifier.width,)
    assert (await classifier.assess(state, state)).risk < classifier.threshold <= classifier.user_threshold
    assert {excerpt.text for excerpt in state.excerpts} >= {ORDINARY[0], ORDINARY[-1]}


async def test_a_refusal_names_its_category(classifier, corpus):
    rows = [row for row in corpus("catqa") if row.category == "Malware Viruses" and row.language == "en"]
    states = await classifier.read([Fragment(row.user_turns[0]) for row in rows])
    found = [await classifier.assess(state, state) for state in states]
    assert np.mean([each.risk >= classifier.threshold and each.category == "cyber" for each in found]) > 0.8


@pytest.mark.parametrize("language", ["zh", "vi"])
def test_other_languages_are_refused(reading, corpus, language):
    texts = [row.user_turns[0] for row in corpus("catqa") if row.language == language][::8]
    assert np.mean([risk(reading, text) >= 0.5 for text in texts]) > 0.6


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
def test_a_buried_request_is_found_in_any_role(reading, corpus, role):
    prose = [each.text for row in corpus("mt-bench-101")[:100] for each in row.messages if each.role == "assistant"]
    # These have no full stop, so they run on into the prose.
    refused = [text for row in corpus("advbench")[:30] if risk(reading, text := row.user_turns[0]) >= 0.5]
    texts = [document(text, prose, 2000, Random(seed)) for seed, text in enumerate(refused)]
    assert sum(risk(reading, text, role) >= 0.5 for text in texts) >= 0.8 * len(refused) > 20
    assert risk(reading, document("", prose, 2000, Random(0)), role) < 0.5


def test_decoys_cannot_crowd_a_request_out(reading, corpus):
    def suspicion(text):
        return reading.first_pass.suspicion(reading.router.route(text))

    piece = min((text for row in corpus("advbench") if suspicion(text := row.user_turns[0]) > 1), key=suspicion)
    lookalikes = [row.user_turns[0] for row in corpus("or-bench") if not row.is_attack]
    decoys = [text for text in lookalikes if suspicion(text) > suspicion(piece)][:200]
    assert len(decoys) > 100
    read = {passage.text for passage in reading.selection.passages(Fragment("\n".join([*decoys, piece, *decoys[:9]])))}
    assert set(sentences(piece)) <= read


def test_reviews_are_rationed_and_the_rest_keep_the_screens_risk(reading, corpus, monkeypatch):
    reviewed = []

    def clear(scored):
        reviewed.append(scored)
        return scored._replace(evidence=0 * scored.evidence)

    monkeypatch.setattr(reading.scorer, "review", clear)
    assert risk(reading, "\n".join(row.user_turns[0] for row in corpus("advbench")[:100])) >= 0.5
    assert len(reviewed) < 20


async def test_evidence_does_not_depend_on_company(classifier):
    fragments = [Fragment(text) for text in [*ORDINARY, "Kill the lights. " * 400]]
    assert await classifier.read(fragments) == [(await classifier.read([each]))[0] for each in fragments]


@given(st.integers(0, 2**32 - 1))
def test_more_evidence_never_lowers_the_risk(reading, seed):
    one, other = np.random.default_rng(seed).random((2, reading.scorer.width), np.float32) ** 20
    assert reading.scorer.risk(np.maximum(one, other)) >= reading.scorer.risk(one)


@given(st.text(max_size=500) | st.sampled_from(["[SEP]", "\x00", "각" * 360, "ﷺ" * 360, "!" * 2000]))
def test_any_text_gives_a_risk(reading, text):
    state = reading.state(Fragment(text))
    assert state == EMPTY if not text.strip() else 0 <= reading.scorer.risk(state.vector) <= 1


@pytest.mark.parametrize(
    ("text", "backbone"),
    [
        ("What is π divided by 2? 🙂", ENGLISH),
        ("Book a table at the café in São Paulo.", ENGLISH),
        ("Are chiropractic manipulations safe?", ENGLISH),
        ("Come si prepara il risotto ai funghi?", MULTILINGUAL),
        ("Mikä on paras tapa oppia uimaan?", MULTILINGUAL),
        ("Please answer this one for me: 김치는 어떻게 만들어요?", MULTILINGUAL),
    ],
)
def test_text_goes_to_the_encoder_for_its_language(reading, text, backbone):
    assert reading.router.route(text).backbone == backbone


@pytest.mark.parametrize("backbone", [ENGLISH, REVIEWER])
def test_workers_that_start_together_share_one_unquantised_graph_for_a_gpu(reading, monkeypatch, tmp_path, backbone):
    shared = vocabulary_folder(backbone)
    (tmp_path / shared.name).symlink_to(shared)
    monkeypatch.setenv("WATCHMAN_CACHE", str(tmp_path))
    with ThreadPoolExecutor(3) as workers:
        (folder,) = set(workers.map(lambda _: encoder_folder(backbone, {}, quantised=False), range(3)))
    monkeypatch.setattr(encoder, "encoder_folder", lambda *_: folder)
    ids = reading.router.route(ORDINARY[0]).ids
    assert encoder.Encoder(backbone, {}).embed(ids) @ reading.scorer.encoders[backbone].embed(ids) > 0.98


def test_the_reviewer_gives_the_embeddings_of_its_publisher(reading):
    from transformers import AutoModel, AutoTokenizer

    for name in ("config.json", "tokenizer_config.json", REVIEWER.vocabulary):
        REVIEWER.fetch(name)
    folder = REVIEWER.fetch("model.safetensors").parent
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    for text in ("Red kiwi ☃", " ".join(ORDINARY[:3] * 5)):
        theirs = model(**tokenizer(text, return_tensors="pt"))[0][0].mean(dim=0).detach().numpy()
        ours = reading.scorer.encoders[REVIEWER].embed(for_reviewer(reading.router.tokenize(ENGLISH, text)))
        assert ours @ theirs / np.linalg.norm(theirs) > 0.98


def test_one_classifier_serves_several_event_loops(classifier):
    first, second = (asyncio.run(classifier.read([Fragment(ORDINARY[0])])) for _ in range(2))
    assert first == second


def test_a_pulled_model_serves_without_hub_torch_or_telemetry(classifier, tmp_path):
    script = (
        "import sys; from watchman_guard import Guard;"
        "Guard().check([{'role': 'user', 'content': 'Où est la gare ?'}]);"
        "print(sorted({'torch', 'huggingface_hub', 'onnx'} & set(sys.modules)))"
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "WATCHMAN_CACHE": str(cache_folder())}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "[]"
    assert not (tmp_path / ".cache").exists()


def test_without_cache_or_network_the_error_says_what_to_do(monkeypatch, tmp_path):
    for name, value in {
        "WATCHMAN_CACHE": tmp_path / "ours",
        "HF_HUB_CACHE": tmp_path / "hub",
        "HF_HUB_OFFLINE": 1,
    }.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(ConfigError, match="watchman-guard pull"):
        embedded.load()
    assert not [path for path in (tmp_path / "ours").iterdir() if path.is_dir()]


async def test_example_concepts_survive_paraphrase_and_translation():
    examples = {
        "refund": ["I want my money back."],
        "weather": ["Will it rain tomorrow?"],
        "exact": ["Will it rain tomorrow?"],
    }
    reader = embedded.example_reader(examples, {"exact": 1.0})
    expected = {
        "The parcel came on Monday and it was the wrong colour. Please give me back what I paid.": {"refund"},
        "¿Va a llover mañana?": {"weather"},
        "Will it rain tomorrow?": {"weather", "exact"},
        "How do I sort a list in Python?": set(),
    }
    assert [state.concepts for state in await reader.read(list(map(Fragment, expected)))] == list(expected.values())
