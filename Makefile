PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint bench test-kubernetes

run: .venv/.run  ## Serve this machine; pass options as ARGS="--port 9000"
	exec $(BIN)/carto serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench  ## Needs the peers listed in docs/speed.md
	$(BIN)/python -m benchmarks $(ARGS)

test-kubernetes: .venv/.test  ## Against a real API server and scheduler; needs root and micromamba
	../shared/rigs/k8s-rig.sh $${RIG_DIR:-/tmp/carto-k8s} $(BIN)/python -m tests.rigs.kubernetes

$(BIN)/python:
	$(PYTHON) -m venv .venv

# On Arm pymetis has no wheel and needs a C++ compiler. Without one, all but mapping still works.
.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[kubernetes]'
	$(INSTALL) '.[map]' || echo "Mapping is left out. To add it, install g++ and Python's headers, remove $@ and run make again."
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
