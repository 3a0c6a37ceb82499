PYTHON ?= python3
PORT ?= 3000
WORKERS ?= 3
FAULTS ?= 1000
BIN := $(CURDIR)/.venv/bin
# PySpark is published only as source, with nothing in it to compile.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --only-binary :all: --no-binary pyspark --constraint constraints.txt
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder
INSTALLERS := $(wildcard tests/servers/install_*.sh)

export PATH := $(BIN):$(PATH)
export DAGSTER_HOME := $(CURDIR)/.dagster
export DAGSTER_DISABLE_TELEMETRY := true
export DAGSTER_DG_UPDATE_CHECK_ENABLED := false
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo ui test test-install test-all soak lint format docs setup servers bench pin examples $(INSTALLERS)

demo: examples
	$(BIN)/python examples/demo.py

ui: examples
	$(BIN)/dg dev -f definitions.py --host 127.0.0.1 --port $(PORT)

test: .venv/test
	$(PYTEST) -m "not packaging and not exhaustive"

test-install: setup
	$(PYTEST) -m packaging

test-all: servers setup
	$(PYTEST) --hypothesis-profile soak

soak: servers setup
	$(BIN)/python -m tests.soak --faults $(FAULTS) --workers $(WORKERS) $(if $(SEED),--seed $(SEED)) --kinds $(KINDS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --quiet --fix-only
	$(BIN)/ruff format

docs: setup
	$(BIN)/python docs/generate.py

bench: servers setup
	$(BIN)/python -m benchmarks

setup: .venv/dev

# Each script installs one test server, and does nothing if it is there. They run side by side.
servers: .venv/test
	$(MAKE) --jobs --output-sync --no-print-directory $(INSTALLERS)

$(INSTALLERS):
	bash $@

# Writes down the versions that are in .venv now.
pin:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

examples: .venv/examples .dagster/dagster.yaml
	$(BIN)/python examples/make_data.py

.dagster/dagster.yaml: seatunnel_core/cli/project/.dagster/dagster.yaml.template
	mkdir -p .dagster
	cp $< $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/test: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[test]"
	touch $@

.venv/examples: .venv/test
	$(INSTALL) --editable ".[iceberg]"
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[all,dev]"
	touch $@ .venv/test
