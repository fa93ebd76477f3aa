# Every target sets up what it needs in .venv; only Python 3.14+ and make must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: report test lab lint docs bench clean

report: $(VENV)/.installed
	$(BIN)/whywhere report

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lab: $(VENV)/.installed-lab
	$(BIN)/jupyter lab notebooks $(if $(filter 0,$(shell id -u)),--allow-root)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed
	$(BIN)/python -m tools.write_reference
	$(BIN)/python -m tools.write_tutorial

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf $(VENV) dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "whywhere needs Python 3.14 or later; try: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@ $(VENV)/.installed
