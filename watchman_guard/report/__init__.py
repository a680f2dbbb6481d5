"""Reports: one list of sections, shown in a terminal or as a self-contained HTML page."""
