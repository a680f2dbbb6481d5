"""State, Monitor, Watchman and Policy. No HTTP, storage or models."""
