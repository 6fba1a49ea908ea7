PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-quick test-cluster lint docs

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/tune-hmc search --preset demo

# A file's tests stay in one process, since they share runs and Ray starts. The bytecode is for the many
# processes that tests start, where Python has been told not to write it.
test: install
	$(BIN)/python -m compileall -q tune_hmc
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow and not cluster"

# In network and process namespaces of their own, since Ray's and AWS's tools probe the network and end processes by name.
test-cluster: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[cluster-tests]"
	unshare --net --pid --fork --kill-child --mount-proc bash -c '/usr/sbin/ip link set lo up && $(BIN)/pytest -m cluster; exit $$?'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/write_commands.py > docs/commands.md
