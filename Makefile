PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
UV := build/tools/bin/uv
# One worker for each core, so BLAS threads would only compete with the other workers.
PARALLEL_PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=8
# pytest exits with 5 if it selects no test, as it may in one stage when ARGS names a file.
ALLOW_NO_TESTS = || [ $$? = 5 ]
# A few minutes of tests that reach every dependency.
BROAD := tests/core tests/counters tests/export tests/instruments tests/runfile/test_envelope.py tests/runfile/test_signal.py \
	tests/analysis/tables/test_accounting_rules.py tests/analysis/model/test_fitting.py tests/cli/test_profile_commands.py \
	tests/importers/power/test_layouts.py tests/importers/power/test_table.py tests/importers/test_samples.py \
	tests/experiment/test_files.py tests/lab/test_server.py tests/target/test_ssh.py \
	tests/target/test_symbols.py tests/ui/pages/test_results_timeline.py

.PHONY: run test test-all lint bench screenshots clean dist bundle deb test-packages test-lowest test-python test-wine

run: $(VENV)/.product
ifeq ($(shell uname)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
	@echo "There is no display, so the demo runs in this terminal." >&2
	$(BIN)/powermemo run
else
	@sh packaging/system-packages.sh window
	$(BIN)/powermemo
endif

test: $(VENV)/.development
	@sh packaging/system-packages.sh window test
	$(PARALLEL_PYTEST) -m 'not slow' $(ARGS) $(ALLOW_NO_TESTS)

# Tests with a timing tolerance run serially, because a second worker would stall them.
test-all: test
	$(PARALLEL_PYTEST) -m 'slow and not timing' $(ARGS) $(ALLOW_NO_TESTS)
	$(BIN)/pytest -m timing $(ARGS) $(ALLOW_NO_TESTS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: $(VENV)/.development
	@sh packaging/system-packages.sh window test
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: $(VENV)/.development
	@sh packaging/system-packages.sh window test
	$(BIN)/python -m tests.screenshots docs/images

# docs/packaging.md describes the targets from here to clean.
dist: $(VENV)/.development $(UV)
	$(BIN)/python packaging/release.py $(UV)

bundle: dist
	@sh packaging/system-packages.sh window packaging
	sh packaging/bundle.sh $(UV) $(BIN)/python

deb:
	sh packaging/dkms.sh

test-packages: bundle deb
	@sh packaging/system-packages.sh test dkms
	$(BIN)/pytest tests/packages/installed.py tests/packages/dkms.py $(ARGS)

# Their environments start with no bytecode, and tests start Python often.
unexport PYTHONDONTWRITEBYTECODE

test-lowest: $(UV)
	@sh packaging/system-packages.sh window test
	$(UV) venv --quiet --clear --python $(PYTHON) build/lowest
	$(UV) pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[cross,joulescope,lab]'
	$(UV) pip freeze --python build/lowest --exclude-editable > build/lowest/versions.txt
	$(UV) pip install --quiet --python build/lowest --constraint build/lowest/versions.txt --editable '.[dev]'
	build/lowest/bin/pytest $(or $(ARGS),$(BROAD))

test-python: $(UV)
	@sh packaging/system-packages.sh window test
	$(UV) venv --quiet --clear --python $(PYTHON) build/newest
	$(UV) pip install --quiet --python build/newest --editable '.[dev]'
	build/newest/bin/pytest $(or $(ARGS),$(BROAD))

test-wine: dist
	@sh packaging/system-packages.sh packaging wine
	sh packaging/wine.sh $(UV) $(BIN)/python
	$(BIN)/pytest tests/packages/windows.py $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh packaging/system-packages.sh venv
	$(PYTHON) -m venv $(VENV)

$(UV): | $(BIN)/pip
	$(BIN)/pip install --quiet --target build/tools uv

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.product
