PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: install demo test lint h100 constraints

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

# JAX's CUDA compiler, without the libraries that only running needs, and apart from .venv.
h100: install
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)') && \
	$(BIN)/python $(PIP_INSTALL) --no-deps --upgrade --target=.venv-cuda \
		jax-cuda12-plugin==$$version jax-cuda12-pjrt==$$version nvidia-cuda-nvcc-cu12
	JAX_PLATFORMS=cpu PYTHONPATH=.venv-cuda $(BIN)/python -m launch.benchmarks.compiling

# uv has its own environment, so that pins which no longer install can still be renewed.
# The --no-emit flags keep an index out of the file, whatever the user's uv settings ask for.
constraints:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/python $(PIP_INSTALL) --upgrade uv
	.venv-uv/bin/uv pip compile pyproject.toml --extra=dev --output-file=constraints.txt --quiet \
		--universal --python-version=3.11 --fork-strategy=requires-python --upgrade \
		--strip-extras --no-annotate --no-emit-index-url --no-emit-find-links \
		--no-emit-index-annotation --custom-compile-command='make constraints'
