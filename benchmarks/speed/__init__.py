"""The guard against a bare relay and the LiteLLM proxy, in one run. `make benchmark` starts it."""
