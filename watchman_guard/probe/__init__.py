"""The search for a policy's boundary, after Penumbra (Rhodes, arXiv:2610.04693)."""
