PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-quick test-cluster lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/tune-hmc search --preset demo

test: install
	$(BIN)/pytest

test-quick: install
	$(BIN)/pytest -m "not slow and not cluster"

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
