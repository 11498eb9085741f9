PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.fast
	$(BIN)/gpurules demo

test: .venv/.dev
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.fast: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[fast]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[fast,dev]"
	touch $@
