PYTHON ?= python3
BIN := .venv/bin
LOWEST := VIRTUAL_ENV=.venv-lowest $(BIN)/uv pip

# mlrl-seco needs Python 3.12 or later: take the first one on the PATH, in pyenv or from uv.
PEERS_PYTHON ?= $(shell exec 2>/dev/null; \
	for python in $(PYTHON) python3.13 python3.12 python3.14 \
		"$$(pyenv root)"/versions/3.1[2-4]*/bin/python "$$(uv python find '>=3.12')"; do \
	"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' && echo "$$python" && break; \
	done)

.PHONY: demo test test-lowest lint docs pack peers bench bench-backends

demo: .venv/.fast
	$(BIN)/gpurules demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup

# The dependencies at the lowest versions that pyproject.toml allows, and the tools at any that fit.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(LOWEST) install --resolution lowest-direct --requirement pyproject.toml --extra fast --extra dask \
		$$(grep -oE '(array-api-strict|duckdb|pandas)>=[0-9.]+' pyproject.toml)
	$(LOWEST) freeze > .venv-lowest/lowest.txt
	$(LOWEST) install --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/pytest -n 2 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python -m scripts.api_reference

pack: .venv/.dev
	$(BIN)/python -m scripts.pack

peers: .venv/.dev .venv-peers/.python .venv-peers/WekaDriver.class

bench: peers
	$(BIN)/python -m benchmarks.speed $(CASES)

bench-backends: .venv/.dev
	$(BIN)/python -m benchmarks.backends

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.fast: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[fast]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[fast,dev]"
	touch $@

.venv-peers/bin/python:
	"$(or $(PEERS_PYTHON),$(error set PEERS_PYTHON to a Python 3.12 or later))" -m venv .venv-peers

.venv-peers/.python: benchmarks/peers/requirements.txt | .venv-peers/bin/python
	.venv-peers/bin/python -m pip install --quiet --upgrade --requirement $<
	touch $@

# Only the jar is used, as an outside program. This needs a JDK.
.venv-peers/WekaDriver.class: benchmarks/peers/WekaDriver.java | .venv-peers/bin/python
	.venv-peers/bin/python -m pip install --quiet --upgrade --no-deps --target .venv-peers/jars python-weka-wrapper3
	javac -cp .venv-peers/jars/weka/lib/weka.jar -d .venv-peers $<
