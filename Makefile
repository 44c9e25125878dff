PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench reference bytecode

demo: .venv/installed
	$(BIN)/signallab run load-demo

test: .venv/installed-dev bytecode
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev bytecode
	$(BIN)/python -m bench $(ARGS)

reference: .venv/installed
	$(BIN)/python -m docs.reference

# Tests start hundreds of processes, and under PYTHONDONTWRITEBYTECODE each would compile afresh.
bytecode: | $(BIN)/python
	$(BIN)/python -m compileall -q signallab supervisor workers *_front

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
