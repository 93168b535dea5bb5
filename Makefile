PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt
DEMO = $(BIN)/rankq demo $(if $(EVENTS),"$(EVENTS)") $(if $(ITEMS),--items "$(ITEMS)")
export PATH := $(BIN):$(PATH)

.PHONY: demo console test lint bench redis chromium pins

demo: $(VENV)/installed
	$(DEMO)

console: $(VENV)/installed
	$(DEMO) --console $(if $(PORT),--port "$(PORT)")

test: $(VENV)/installed-dev redis chromium
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-dev redis
	$(BIN)/python -m benchmarks $(ARGS)

redis:
	@command -v redis-server >/dev/null || .ci/install-redis

chromium:
	@command -v chromium >/dev/null || .ci/install-chromium

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev,dask]'
	touch $@
