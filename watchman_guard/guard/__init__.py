"""Judge-and-commit around a watchman: histories, stored states, and the library."""
