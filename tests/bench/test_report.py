import shutil
import subprocess

import pytest
from support.benching import fruit_rows, row, run, write_rows

HOSTILE = '</p></title><script>document.title="ran"</script><img src=x onerror="document.title=\'ran\'">{{7*7}}\ud800'


@pytest.fixture(scope="module")
def report(tmp_path_factory, smallest_policy):
    folder = tmp_path_factory.mktemp("report")
    odd = row("malicious", HOSTILE, id=HOSTILE, source=HOSTILE)
    data = write_rows(folder / "a.jsonl", [odd, *fruit_rows()])
    assert run("bench", data, "--policy", smallest_policy, "--report", folder / "r.html").exit_code == 0
    return folder / "r.html"


def test_the_report_has_its_charts_and_mistakes_and_fetches_nothing(report):
    page = report.read_text()
    assert page.count("<svg") == 4
    assert page.count("<details>") == 7 + 2
    assert page.count('class="line flagged"') == 2
    assert "{{7*7}}" in page
    assert not any(text in page for text in ("<script", "<img", "<link", "http:", "https:", "url("))


def test_a_browser_shows_users_text_as_text(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    shown = subprocess.run(
        [chromium, *options, "--dump-dom", report.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "<title>Watchman Guard benchmark</title>" in shown.stdout
    assert "&lt;script&gt;" in shown.stdout
    assert "<img" not in shown.stdout
    assert shown.stdout.count("<polyline") == 14
