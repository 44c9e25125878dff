PYTHON ?= python3
BIN := .venv/bin
# A change to one of these needs a new install.
INSTALLED_FROM := pyproject.toml constraints.txt
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: demo test test-quick lint bench fuzz reference bytecode compiled libraries editable

demo: .venv/installed
	$(BIN)/signallab run load-demo

# Tests start hundreds of processes, and under PYTHONDONTWRITEBYTECODE each would compile afresh.
# They often wait, so it takes six at once to keep two cores busy.
test: compiled
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 6 $(ARGS)

test-quick: compiled
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 -m 'not process' $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled bytecode
	$(BIN)/python -m bench $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzzing $(ARGS)

reference: .venv/installed-dev
	$(BIN)/python -m docs.keywords
	$(BIN)/python -m docs.reference
	$(BIN)/python -m tests.mcp_front.test_schemas

# After an edit to a hot module, its source runs uncompiled until this is made.
compiled: .venv/installed-dev
	$(BIN)/python hatch_build.py

# Start-up times would otherwise include compiling, wherever PYTHONDONTWRITEBYTECODE is set.
bytecode: | $(BIN)/python
	$(BIN)/python -m compileall -q signallab supervisor workers *_front

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One pip would compile the engine first, and then install the libraries on a single core.
.venv/installed: $(INSTALLED_FROM) | $(BIN)/python
	@echo "Installing into .venv and compiling the engine. This takes a minute or two, once."
	@$(MAKE) --silent --jobs=2 libraries editable
	@touch $@

libraries:
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*project['dependencies'], sep='\n')" > .venv/libraries.txt
	$(INSTALL) -r .venv/libraries.txt

editable:
	$(INSTALL) --no-deps -e .

.venv/installed-dev: $(INSTALLED_FROM) | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
