"""The guard inside other programs."""
