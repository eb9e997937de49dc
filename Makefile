PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for a server, so three processes keep two cores busy. The slow folders come early in the alphabet.
PROCESSES ?= 3
PYTEST := $(BIN)/python -m pytest -n $(PROCESSES) --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test lint check

setup: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tlstream needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@

demo: setup
	$(BIN)/tlstream demo

test: setup
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that need no Ray, broker or browser, and fit no large model.
check: lint
	$(PYTEST) -q tlstream tests/kernels tests/tables tests/io/files tests/query tests/report/test_sentences.py
