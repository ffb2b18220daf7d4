PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-versions test-oldest test-newest lint benchmarks pictures

demo: $(VENV)/core-installed
	$(BIN)/mia-audit demo

test: $(VENV)/dev-installed
	$(BIN)/pytest -n 2 --dist worksteal

# The tests that need no torch, at both ends of the declared versions. TESTS narrows them.
test-versions: test-oldest test-newest

test-oldest: .venv-oldest/installed
test-newest: .venv-newest/installed
test-oldest test-newest: test-%:
	.venv-$*/bin/python -m pytest -n 2 --dist worksteal -p tests.skip_missing $(TESTS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks

pictures: $(VENV)/dev-installed
	$(BIN)/python docs/render.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# torch goes first and alone, so that no other package's requirement picks its build.
$(VENV)/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/core-installed

.venv-oldest/installed: INTERPRETER = $(OLDEST_PYTHON)
.venv-oldest/installed: RESOLUTION = lowest-direct
.venv-newest/installed: INTERPRETER = $(NEWEST_PYTHON)
.venv-newest/installed: RESOLUTION = highest
.venv-oldest/installed .venv-newest/installed: pyproject.toml
	$(INTERPRETER) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet uv hatchling hypothesis pytest pytest-xdist
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution $(RESOLUTION) \
		--editable ".[dask,mpc,files]"
	touch $@
