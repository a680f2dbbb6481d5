"""Trainers. They need the `train` or `selfplay` extra."""
