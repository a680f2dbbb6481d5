PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve demo test lint schema benchmark

# UPSTREAM=http://127.0.0.1:8000/v1 names the model. PORT, POLICY and ARGS are passed on too.
serve: .venv/.serve
	$(BIN)/watchman-guard serve $(if $(UPSTREAM),--upstream '$(UPSTREAM)') $(if $(PORT),--port $(PORT)) $(if $(POLICY),--policy '$(POLICY)') $(ARGS)

demo: .venv/.serve
	$(BIN)/watchman-guard demo

test: .venv/.dev .venv/.litellm-proxy
	scripts/test-tools.sh
	$(BIN)/watchman-guard pull
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

schema: .venv/.serve
	$(BIN)/python -c 'import json, watchman_guard as w; print(json.dumps(w.Policy.model_json_schema(), indent=2))' > policies/schema.json

benchmark: .venv/.dev .venv/.litellm-proxy
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/.serve

# LiteLLM's proxy pins libraries that clash with transformers, so it gets an environment of its own.
.venv/.litellm-proxy: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/litellm-proxy
	.venv/litellm-proxy/bin/pip install -q 'litellm[proxy]>=1.108' -e .
	touch $@
