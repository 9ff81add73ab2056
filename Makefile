PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-bench/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo stack test quick check chaos fuzz bench dashboards

demo: .venv/cloud
	@$(BIN)/spanward demo

stack: .venv/cloud
	@PATH="$(CURDIR)/$(BIN):$$PATH" deploy/stack.sh

test: .venv/dev
	@.ci/services
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not programs"

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make -s chaos [FAULTS=n] [SEED=0]
# The simulator rounds a few samples otherwise with more BLAS threads than the commands use.
chaos: .venv/dev
	@.ci/services >&2
	@OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/chaos.py --faults $(or $(FAULTS),220) --seed $(or $(SEED),0)
	@OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/field_chaos.py --faults $(or $(FAULTS),304) --seed $(or $(SEED),0)

fuzz: .venv/dev
	$(BIN)/python tests/fuzz.py $(or $(CASES),300000)

# make -s bench NAME=x [FULL=1]; without NAME it lists them
bench: .venv-bench/peers
	@$(PEERS)/python benchmarks/run.py "$(NAME)" $(if $(filter 1,$(FULL)),--full)

dashboards: .venv/dev
	$(BIN)/python -m spanward_cloud.feeds.grafana.build

.venv/cloud: pyproject.toml constraints.txt
	@echo "Installing Spanward into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python $(INSTALL) --editable ".[cloud]" >&2
	@touch $@

.venv/dev: .venv/cloud
	@$(BIN)/python $(INSTALL) --editable ".[cloud,dev]" >&2
	@touch $@

.venv-bench/peers: pyproject.toml constraints.txt benchmarks/peers.txt benchmarks/peers-no-deps.txt
	@echo "Installing Spanward and its peers into .venv-bench" >&2
	@$(PYTHON) -m venv .venv-bench
	@$(PEERS)/python $(INSTALL) --editable ".[cloud]" --requirement benchmarks/peers.txt >&2
	@$(PEERS)/python $(INSTALL) --no-deps --requirement benchmarks/peers-no-deps.txt >&2
	@touch $@
