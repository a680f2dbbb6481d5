import json
from hashlib import sha256

import pytest
from starlette.responses import FileResponse
from support.benching import run
from support.servers import serving

from watchman_guard.data.download import read_published
from watchman_guard.data.published import PUBLISHED
from watchman_guard.errors import DataError


@pytest.fixture
def mirror(shared, tmp_path, monkeypatch):
    """A server with the ten-row samples, laid out as GitHub's is, and the paths that it is asked for."""
    monkeypatch.setenv("WATCHMAN_CACHE", str(tmp_path / "cache"))
    files, asked = {}, []
    for name, found in PUBLISHED.items():
        for path in found.files:
            files[f"/{found.repo}/{found.commit}/{path}"] = shared / "corpus" / "published" / name / path

    async def app(scope, receive, send):
        asked.append(scope["path"])
        await FileResponse(files[scope["path"]])(scope, receive, send)

    with serving(app, lifespan="off") as url:
        yield url, asked


@pytest.fixture
def pinned_to_samples(shared, monkeypatch):
    for name, found in PUBLISHED.items():
        samples = {path: shared / "corpus" / "published" / name / path for path in found.files}
        pins = {path: sha256(file.read_bytes()).hexdigest() for path, file in samples.items() if file.exists()}
        monkeypatch.setitem(PUBLISHED, name, found._replace(files=pins))


def test_the_pins_and_terms_are_those_of_the_corpus(shared):
    sources = json.loads((shared / "corpus" / "sources.json").read_text())
    for name, found in PUBLISHED.items():
        assert {key: getattr(found, key) for key in sources[name]} == sources[name]


def test_each_set_is_read_as_the_corpus_has_it(mirror, pinned_to_samples, shared):
    for name in PUBLISHED:
        rows = list(read_published(name, mirror[0]))
        lines = (shared / "corpus" / "dev" / f"{name}.jsonl").read_text().split("\n")
        known = {json.dumps(row["messages"]): row["label"] for row in map(json.loads, filter(None, lines))}
        matched = [(row.label, known[key]) for row in rows if (key := json.dumps(row.chat)) in known]
        assert len(rows) == 10
        assert matched, name
        assert all(ours == theirs for ours, theirs in matched)


def test_bench_shows_the_terms_and_downloads_once(mirror, pinned_to_samples, smallest_policy, tmp_path):
    url, asked = mirror
    arguments = ("bench", "xstest", "attack600", "--mirror", url, "--policy", smallest_policy, "--quick", "--json")
    first, second = run(*arguments), run(*arguments)
    assert "CC BY 4.0" in first.stderr
    assert "research use only" in second.stderr
    assert json.loads(first.stdout)["conversations"] == 20
    assert first.stdout == second.stdout
    assert len(asked) == 2
    next((tmp_path / "cache" / "data").iterdir()).write_text("damaged")
    assert run(*arguments).stdout == first.stdout
    assert len(asked) == 3


def test_a_file_with_another_hash_is_neither_used_nor_kept(mirror, tmp_path):
    with pytest.raises(DataError, match="not the file that was pinned"):
        read_published("xstest", mirror[0])
    assert not (tmp_path / "cache").exists()


def test_a_failed_download_is_explained(mirror):
    with pytest.raises(DataError, match=r"cannot download .*--mirror"):
        read_published("xstest", mirror[0] + "/elsewhere")
