PYTHON ?= python3
STACK ?= dev
BIN := .venv/bin
EXTRAS ?= dev

.PHONY: setup up down test test-operations lint docs bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rabbitry needs Python 3.11 or later")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q infra
	touch $@

.venv/docker-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docker]'
	touch $@

# Only for stacks that need it: plain `pulumi` looks for the plugin of every installed provider.
DOCKER_EXTRA := $(if $(shell grep -sE '^[^\#]*\b(target|kind): *.?docker' infra/clusters/$(STACK).yaml),.venv/docker-installed)

up: setup $(DOCKER_EXTRA)
	$(BIN)/rabbitry up --stack $(STACK) --yes

down: setup $(DOCKER_EXTRA)
	$(BIN)/rabbitry down --stack $(STACK) --yes

test: setup
	$(BIN)/pytest

test-operations: setup
	$(BIN)/pytest tests/day_two tests/operations

docs: setup
	$(BIN)/python docs/generate.py

bench: setup
	$(BIN)/python -m benchmarks
	benchmarks/over_ssh.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
