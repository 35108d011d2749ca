VENV ?= .venv
PYTHON ?= python3
ENDS ?= oldest newest beside x86-avx2 x86-sse intel-mac
BIN := $(VENV)/bin

.PHONY: help run up down dashboard test long quick lint matrix roundtrip stores fuzz bench chaos kernels server

help:  ## List these targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/  make \1|\2/p' Makefile | awk -F'|' '{printf "%-18s %s\n", $$1, $$2}'

run: $(VENV)/.with-core server  ## Rank the words of data/, through Redis and RQ
	$(BIN)/cluster submit data/ -m 8 -r 4

up: $(VENV)/.with-core server  ## Keep a server and workers running (WORKERS=4)
	$(BIN)/cluster up $(if $(WORKERS),-w $(WORKERS))

down: $(VENV)/.with-core  ## Stop them
	$(BIN)/cluster down

dashboard: $(VENV)/.with-dashboard server  ## Open the dashboard on the sample
	CLUSTER_HOME=.demo $(BIN)/cluster submit data/ --by file --name sample --replace --totals >/dev/null
	CLUSTER_HOME=.demo $(BIN)/cluster dashboard

test: $(VENV)/.with-dev server  ## Run the linters and the tests
	@$(MAKE) --no-print-directory -j2 lint kernels
	$(BIN)/pytest -n 5 -m "not long" $(ARGS)

long: $(VENV)/.with-dev server  ## Run the few tests that are too long for that
	$(BIN)/pytest -n 2 -m long $(ARGS)

quick: $(VENV)/.with-dev server  ## Run most of the tests, in under a minute
	$(BIN)/pytest -n 2 -m quick $(ARGS)

lint: $(VENV)/.with-dev  ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

matrix:  ## Test the oldest versions allowed, the newest, x86-64 and more (ENDS=oldest)
	@status=0; for end in $(ENDS); do sh scripts/matrix.sh $$end $(ARGS) || status=1; done; exit $$status

roundtrip: $(VENV)/.with-dev  ## Count known text in eight scripts, as LibreOffice, pandoc and Chromium write it
	$(BIN)/python -m tests.round_trip $(ARGS)

stores: $(VENV)/.with-dev $(VENV)/.with-azure $(VENV)/.with-gcs server  ## Read and write SeaweedFS and Azurite, on loopback
	$(BIN)/pytest tests/real_stores.py $(ARGS)

fuzz: $(VENV)/.with-dev  ## Compare the JSON kernel with Python's json, between guard pages (ARGS="CPU_SECONDS SEED")
	$(BIN)/python -m tests.support.json_fuzzing $(or $(ARGS),3600)

bench: $(VENV)/.with-bench server  ## Time us beside Polars, ClickHouse and DuckDB (ARGS=--help)
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/.with-dev server  ## Count under random kills, pauses, partitions and failovers (Linux, as root)
	$(BIN)/python -m benchmarks.chaos $(ARGS)

kernels: $(VENV)/.with-dev
	@$(BIN)/python -m tests.support.kernels

server:
	@sh scripts/install-server.sh

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# pip compiles no bytecode for an editable install, and where Python may not write any, every command would do it anew.
$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.$(if $(filter core,$*),,[$*])'
	@$(BIN)/python -m compileall -q cluster
	@touch $@
