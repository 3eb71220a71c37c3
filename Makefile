PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slurm lint benchmarks

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/sift demo

test: install
	$(BIN)/pytest -n 2

test-slurm: install
	deploy/one-node-slurm $(BIN)/pytest tests/queues

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/python -m benchmarks
