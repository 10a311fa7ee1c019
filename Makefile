PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: install demo test lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m jplcont.launch demo --workdir=runs/demo

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv has its own environment, so that pins which no longer install can still be renewed.
# The --no-emit flags keep an index out of the file, whatever the user's uv settings ask for.
constraints:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/python $(PIP_INSTALL) --upgrade uv
	.venv-uv/bin/uv pip compile pyproject.toml --extra=dev --output-file=constraints.txt --quiet \
		--universal --python-version=3.11 --fork-strategy=requires-python --upgrade \
		--strip-extras --no-annotate --no-emit-index-url --no-emit-find-links \
		--no-emit-index-annotation --custom-compile-command='make constraints'
