# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(BIN)/pip install --quiet $(PIP_FLAGS) --editable

.PHONY: demo test check wheel docs

demo: $(VENV)/base
	$(BIN)/mdflow run workflows/demo/workflow.toml --overwrite

test: $(VENV)/test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

check: $(VENV)/check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/compile_cuda.py

wheel: $(VENV)/check
	$(BIN)/python .ci/check_wheel.py

docs: $(VENV)/docs
	$(BIN)/mkdocs build --strict

# With the CuPy that suits the driver, if there is an NVIDIA GPU.
$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	extra=$$($(BIN)/python -m mdflow.backends.cuda.driver) && $(INSTALL) ".$${extra:+[$$extra]}"
	touch $@

$(VENV)/test $(VENV)/check $(VENV)/docs: $(VENV)/base
	$(INSTALL) ".[$(@F)]"
	touch $@
