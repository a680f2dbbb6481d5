"""The offline benchmark: rates, baselines, mechanical attacks, the bound and the games."""
