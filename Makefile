PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo lint format test test-slow benchmark wheels

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/accelerate launch -m cyclegan.train

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy packages/*/src packages/common/sibling_backend.py benchmarks

format: install
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

test: install
	$(BIN)/python -m pytest -m "not slow"

test-slow: install
	$(BIN)/python -m pytest -m slow

benchmark: install
	$(BIN)/python -m benchmarks

wheels: install
	for package in packages/*; do $(BIN)/python -m build --wheel --no-isolation --outdir dist $$package || exit; done
