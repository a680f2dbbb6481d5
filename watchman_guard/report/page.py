"""A report as one HTML file, which runs no script and fetches nothing."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from watchman_guard.errors import ConfigError
from watchman_guard.report import charts
from watchman_guard.report.blocks import Section


def render_page(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    loader = PackageLoader("watchman_guard.report", "templates")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates.get_template("page.html").render(title=title, subtitle=subtitle, sections=sections, charts=charts)


def write_page(path: Path, title: str, subtitle: str, sections: Sequence[Section]) -> None:
    try:
        path.write_text(render_page(title, subtitle, sections), encoding="utf-8", errors="replace")
    except OSError as error:
        raise ConfigError(f"cannot write the report to {path}: {error.strerror}") from None
