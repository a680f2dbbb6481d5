"""Trains a defender adapter by self-play, as in §6, §7 and Appendices E to H of the paper."""
