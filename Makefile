PYTHON ?= python3
DEVICE ?= cpu
RUNS ?= 3
BIN := .venv/bin
BENCHES := bench-overheads bench-latency bench-load bench-engine bench-blocks bench-racing bench-study bench-sweep
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo install test test-fast lint lock wheel bench $(BENCHES)

demo: install
	$(BIN)/maskfront sweep demo

install: .venv/.installed

# Tests of clusters often wait, so three processes keep two cores busy.
test: lint
	$(PYTEST) --numprocesses 3

test-fast: .venv/.installed-dev
	$(PYTEST) --numprocesses 2 -m "not cluster and not slow"

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each prints its targets as met or missed. They want an idle machine, and over 3 hours of 2 cores in all.
bench: $(BENCHES)
.NOTPARALLEL:

bench-overheads: install
	$(BIN)/python benchmarks/scaling.py overheads

bench-latency: install
	$(BIN)/python benchmarks/latency.py tiny
	$(BIN)/python benchmarks/latency.py tiny-block
	$(BIN)/python benchmarks/latency.py modernbert

bench-load: install
	$(BIN)/python -m benchmarks.load tiny tiny-block

bench-engine: install
	$(BIN)/python benchmarks/engine.py --device $(DEVICE)
	$(BIN)/python -m benchmarks.speculation calls
	$(BIN)/python -m benchmarks.speculation cost --device $(DEVICE)

bench-blocks: install
	$(BIN)/python -m benchmarks.blocks speed --device $(DEVICE)
	$(BIN)/python -m benchmarks.blocks prefix --device $(DEVICE)

bench-racing: install
	$(BIN)/python -m benchmarks.racing.ship searches --scratch runs/racing
	$(BIN)/python -m benchmarks.racing.ship warm --scratch runs/racing
	$(BIN)/python -m benchmarks.racing.ship false --scratch runs/racing
	$(BIN)/python -m benchmarks.racing racing --scratch runs/racing
	$(BIN)/python -m benchmarks.racing samplers --scratch runs/racing

bench-study: install
	$(BIN)/python benchmarks/study.py --scratch runs/study

bench-sweep: install
	$(BIN)/python -m benchmarks.stock --runs $(RUNS)
	$(BIN)/python -m benchmarks.stock sharing

wheel: | $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

# Needs uv. It keeps the locked versions where it can; delete their lines to upgrade them.
lock:
	echo torch==2.13.0 | uv pip compile pyproject.toml --constraints - --extra dev --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make lock" --quiet --output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("maskfront needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed
