# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check wheel

demo: $(VENV)/base
	$(BIN)/mdflow run workflows/demo/workflow.toml --overwrite

test: $(VENV)/test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8

check: $(VENV)/check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/compile_cuda.py

wheel: $(VENV)/check
	$(BIN)/python .ci/check_wheel.py

# With the CuPy that suits the driver, if there is an NVIDIA GPU.
$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	extra=$$($(BIN)/python -m mdflow.backends.cuda.driver) && $(BIN)/pip install --quiet --editable ".$${extra:+[$$extra]}"
	touch $@

$(VENV)/test $(VENV)/check: $(VENV)/base
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
