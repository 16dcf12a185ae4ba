PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

QUICK := $(addprefix tests/,values kernel tools policy db writes approvals identity controls project)

.PHONY: demo test quick lint bench bench-dojo chaos soak guards

demo: .venv/.runtime
	$(BIN)/sayso demo

test: lint
	scripts/install-test-programs
	@# Where PYTHONDONTWRITEBYTECODE is set, every process that a test starts would compile it all.
	$(BIN)/python -m compileall -q src bench tests/support
	$(BIN)/pytest -n auto --maxprocesses 4

quick: lint
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" -k "not postgres" $(QUICK)

bench: .venv/.bench
	$(BIN)/python -m bench
	$(BIN)/python -m bench.reads

chaos: .venv/.runtime
	scripts/install-test-programs
	$(BIN)/python -m bench.chaos $(OPTIONS)

bench-dojo: .cache/dojo/.installed
	.cache/dojo/bin/python -m bench.dojo $(OPTIONS)

soak: .venv/.runtime
	$(BIN)/python -m bench.faults --operations 100000 $(OPTIONS)

guards: .venv/.dev
	$(BIN)/python scripts/remove_guards.py $(OPTIONS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	@touch $@ .venv/.runtime

# AgentDojo brings the SDKs of several model providers, so it stays out of .venv.
.cache/dojo/.installed: pyproject.toml constraints.txt bench/dojo/constraints.txt
	$(PYTHON) -m venv .cache/dojo
	.cache/dojo/bin/python -m pip install --quiet --disable-pip-version-check \
		-c constraints.txt -c bench/dojo/constraints.txt -e . agentdojo
	@touch $@

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[bench]"
	@touch $@ .venv/.runtime
