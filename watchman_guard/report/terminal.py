"""A report in the terminal."""

import sys
from collections.abc import Iterable

from rich import box, table
from rich.console import Console
from rich.text import Text

from watchman_guard.report.blocks import Block, Chart, Drawing, Figures, Section, Table, Transcript, printable

_PIPED_WIDTH = 132


def print_sections(sections: Iterable[Section]) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    for section in sections:
        if blocks := [block for block in section.blocks if not isinstance(block, Chart | Transcript | Drawing)]:
            console.print(_text(section.title, "bold underline"))
            for block in blocks:
                console.print(_render(block))
            console.print()


def _render(block: Block) -> Text | table.Table:
    if isinstance(block, Figures):
        grid = table.Table.grid(padding=(0, 2))
        for label, value, detail in block.figures:
            grid.add_row(_text(label), _text(value, "bold"), _text(detail, "dim"))
        return grid
    if isinstance(block, Table):
        shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(block.columns):
            shown.add_column(_text(name), justify="left" if index < block.text_columns else "right", overflow="fold")
        for row in block.rows:
            shown.add_row(*map(_text, row))
        return shown
    return _text(str(block))


def _text(text: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(printable(text).encode(encoding, "replace").decode(encoding), style)
