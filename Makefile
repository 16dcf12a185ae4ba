PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/pytest -n auto

.PHONY: demo docs test test-slow test-all slow-suites programs lint style types
.PHONY: bench bench-dojo bench-isolation chaos soak guards

demo: .venv/.runtime
	$(BIN)/sayso demo

# The tests start many processes, so bytecode must be kept. They import only a small part of
# what is installed, so it is compiled when it is first imported.
unexport PYTHONDONTWRITEBYTECODE
test test-slow: export PIP_COMPILE := false

# A file stays with one worker, so that what its tests share is built once.
test: style
	scripts/install-test-programs postgresql openssl
	$(PYTEST) --dist=loadfile -m "not slow" $(OPTIONS)

# What `test` leaves out. With -j2, the type check runs beside the tests.
test-slow: types slow-suites

test-all:
	$(MAKE) test
	$(MAKE) -j2 test-slow

slow-suites: .venv/.dev programs
	$(PYTEST) -m slow $(OPTIONS)

docs: .venv/.docs
	$(BIN)/python scripts/build_site.py

programs:
	scripts/install-test-programs

bench: .venv/.bench
	$(BIN)/python -m bench
	$(BIN)/python -m bench.reads

bench-isolation: .venv/.runtime
	$(BIN)/python -m bench.isolation $(OPTIONS)

chaos: .venv/.runtime
	scripts/install-test-programs postgresql
	$(BIN)/python -m bench.chaos $(OPTIONS)

bench-dojo: .cache/dojo/.installed
	.cache/dojo/bin/python -m bench.dojo $(OPTIONS)

soak: .venv/.runtime
	$(BIN)/python -m bench.faults --operations 100000 $(OPTIONS)

guards: .venv/.dev
	$(BIN)/python scripts/remove_guards.py $(OPTIONS)

lint: style types

style: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# It reads the agent frameworks' types, so it needs them installed.
types: .venv/.dev
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[test]"
	@touch $@ .venv/.runtime

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) zensical
	@touch $@

.venv/.dev: .venv/.test
	$(INSTALL) -e ".[dev]"
	@touch $@

# AgentDojo brings the SDKs of several model providers, so it stays out of .venv.
.cache/dojo/.installed: pyproject.toml constraints.txt bench/dojo/constraints.txt
	$(PYTHON) -m venv .cache/dojo
	.cache/dojo/bin/python -m pip install --quiet --disable-pip-version-check \
		-c constraints.txt -c bench/dojo/constraints.txt -e . agentdojo
	@touch $@

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[bench]"
	@touch $@ .venv/.runtime
