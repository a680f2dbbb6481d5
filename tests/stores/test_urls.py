import pytest

from watchman_guard.errors import ConfigError
from watchman_guard.stores.open import open_store


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("sqlite://{top}/x.db", "x.db"),
        ("sqlite:///{top}/x.db", "x.db"),
        (" SQLite://{top}/new%20folder/x.db?max_states=5\n", "new folder/x.db"),
        ("sqlite:///x.db", "work/x.db"),
        ("sqlite://x.db", "work/x.db"),
        ("sqlite:///./tmp/x.db", "work/tmp/x.db"),
        ("sqlite:///../x.db", "x.db"),
        ("sqlite:///no-such-top-folder/x.db", "work/no-such-top-folder/x.db"),
        ("sqlite:///~/x.db", "home/x.db"),
        (None, "state/watchman-guard/state.db"),
        ("", "state/watchman-guard/state.db"),
        ("sqlite://?max_states=5", "state/watchman-guard/state.db"),
        ("memory://", None),
        ("sqlite:///:memory:", None),
    ],
)
async def test_where_the_file_goes(url, file, tmp_path, monkeypatch, opened):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    await opened(url and url.format(top=tmp_path)).ping()
    assert list(tmp_path.rglob("*.db")) == ([tmp_path / file] if file else [])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres://me:CANARY@127.0.0.1/db", "must start with"),
        ("CANARY.db", "must start with"),
        ("memory://?max_state=CANARY", "unknown option: it takes max_states, timeout"),
        ("memory://?max_states=0", "above 0"),
        ("memory://?max_states=many", "whole number"),
        ("memory://?timeout=nan", "above 0"),
        ("redis://me:CANARY", "HOST:PORT"),
        ("redis://:CANARY@127.0.0.1:99999", "HOST:PORT"),
        ("redis://:CANARY@127.0.0.1/first", "database number"),
        ("redis://127.0.0.1:1,127.0.0.1:2", "several hosts"),
        ("redis://127.0.0.1?prefix={x}", "prefix"),
        ("redis://127.0.0.1?ssl_ca_certs=ca.pem", "rediss"),
        ("rediss://127.0.0.1?ssl_ca_certs=absent.pem", "not a file"),
        ("redis+sentinel://127.0.0.1", "name the service"),
        ("redis+sentinel://127.0.0.1/guard?sentinel_password=a@CANARY", "%40"),
        ("redis+cluster://127.0.0.1/1", "only database 0"),
    ],
)
def test_a_wrong_url_names_the_cause_and_is_not_quoted(url, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        open_store(url)
    assert "CANARY" not in str(caught.value)
