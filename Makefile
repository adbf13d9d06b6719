# PYTHON only installs uv, which then finds or downloads the version in .python-version.
PYTHON ?= python3
DATA_DIR ?= data
BIN := .venv/bin
UV := .uv/bin/python -m uv
# An environment holds its own path, so a renamed checkout needs a new one.
INSTALLED := .venv/.installed-$(firstword $(shell pwd -P | cksum))

export DO_NOT_TRACK := 1
export ORT_DISABLE_TELEMETRY := 1
# A proxy's certificate is in the system's store, not in uv's bundled one.
export UV_SYSTEM_CERTS ?= 1

.PHONY: run test ui viz install pins

run: $(INSTALLED)
	$(BIN)/kedro run --pipeline=train_lstm_rgb --params "data_dir='$(DATA_DIR)'"

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

ui: $(INSTALLED)
	$(BIN)/fera ui "$(DATA_DIR)"

viz: $(INSTALLED)
	$(BIN)/fera viz "$(DATA_DIR)"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .uv
	.uv/bin/python -m pip install --quiet --quiet --disable-pip-version-check uv
	@$(UV) venv --quiet --clear --force .venv || { \
	  version=$$(cat .python-version); \
	  echo "uv can neither find nor download Python $$version. Install it from python.org, or with"; \
	  echo "'conda create -n py$$version -c conda-forge python=$$version', put it on PATH, and run make again."; \
	  exit 1; } >&2
	@echo "Installing into .venv. Behind a package mirror, set UV_DEFAULT_INDEX: uv does not read pip's settings."
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[dev,viz]"
	touch $@

# Pin the latest releases that pyproject.toml allows, for every platform.
pins: $(INSTALLED)
	$(UV) pip compile --quiet --universal --no-header --no-annotate --upgrade --all-extras pyproject.toml --output-file constraints.txt
