PYTHON ?= python3
STACK ?= dev
BIN := .venv/bin
EXTRAS ?= dev

.PHONY: setup up down test test-operations lint

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rabbitry needs Python 3.11 or later")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q infra
	touch $@

up: setup
	$(BIN)/rabbitry up --stack $(STACK) --yes

down: setup
	$(BIN)/rabbitry down --stack $(STACK) --yes

test: setup
	$(BIN)/pytest

test-operations: setup
	$(BIN)/pytest tests/operations

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
