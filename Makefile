PYTHON ?= python3
BIN := .venv/bin

# The tools are installed without bytecode. Python writes it for the few modules that are used.
unexport PYTHONDONTWRITEBYTECODE
# One thread for each worker, and a heap that glibc does not hand back after every large array.
TEST_SETTINGS := OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TOP_PAD_=134217728
# The tests' tables are small, so loops are compiled quickly, into a cache that nothing else reads.
TEST_SETTINGS += NUMBA_OPT=1 NUMBA_CACHE_DIR=$(CURDIR)/.venv/compiled-for-tests

.PHONY: demo test source-checks pytest bench

demo: .venv/product
	$(BIN)/kernwise demo

# The checks of the source use one core, so they run beside the tests.
test: .venv/development
	$(MAKE) --no-print-directory -j 2 source-checks pytest

source-checks:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest:
	$(TEST_SETTINGS) $(BIN)/pytest -q -n 2 --dist worksteal

bench: .venv/development
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/bags.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/product
