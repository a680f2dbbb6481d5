"""From results to the sections of a report."""

from watchman_guard.bench.views.games import game_sections, learned_section
from watchman_guard.bench.views.mistakes import mistake_sections
from watchman_guard.bench.views.results import result_sections

__all__ = ["game_sections", "learned_section", "mistake_sections", "result_sections"]
