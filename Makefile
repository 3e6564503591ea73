PYTHON ?= python3
VERSION := $(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),dev$(COMMA)vllm,dev)
COMMA := ,
# vLLM needs an older torch and numpy, so it has pins of its own.
CONSTRAINTS := $(if $(findstring vllm,$(EXTRAS)),constraints-vllm.txt,constraints.txt)
UV := $(or $(shell uv --version >/dev/null 2>&1 && command -v uv),build/uv/bin/uv)
FOLDERS := cli commands runner cluster models evaluators sandbox report storage schemas

.PHONY: run test quick lint install constraints schema

run: install  ## a small real HumanEval run
	$(BIN)/stagewise code HuggingFaceTB/SmolLM2-360M --tasks 0,13,23,27,29,35,45,53 -n 10 --max-new-tokens 128

# Starting Ray and importing torch use one core, so two files run at a time. Idle torch threads must not spin.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Files that are marked as a whole are not even collected, since they import torch.
MARKED_FILES = $(shell grep -rlE '^pytestmark.*mark.(ray|model)' tests --include='test_*.py')
quick: install  ## the tests that start no Ray and no model
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(MARKED_FILES:%=--ignore=%) \
		-m 'not (ray or model or slow or vllm or launcher)'

# mypy and import-linter cannot follow package-dir, so they get the package as it is installed, made of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint/stagewise
	ln -sr api/*.py $(FOLDERS) build/lint/stagewise/
	MYPYPATH=build/lint $(BIN)/mypy --strict -p stagewise
	cd build/lint && PYTHONPATH=. $(abspath $(BIN))/lint-imports --no-cache --no-logo ../../pyproject.toml

schema: install
	$(BIN)/python -m stagewise.schemas.plan_schema >docs/plan.schema.json

install: $(VENV)/.installed

# uv finds the Python that .python-version names, or downloads it. An environment of another Python is replaced.
# Without bytecode, Ray takes three times as long to start.
$(VENV)/.installed: pyproject.toml .python-version $(CONSTRAINTS) | $(UV)
	$(BIN)/python -V 2>/dev/null | grep -qF 'Python $(VERSION).' || $(UV) venv -q --clear --seed --python $(VERSION) $(VENV)
	$(UV) pip install -q --python $(VENV) --compile-bytecode -c $(CONSTRAINTS) -e '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q api $(FOLDERS)
	touch $@

# Any Python will do to install uv.
build/uv/bin/uv:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install -q uv

PIN = $(UV) pip compile -q pyproject.toml --python-version $(VERSION) --no-header --no-annotate
constraints: | $(UV)
	sed -i '2,$$d' constraints.txt constraints-vllm.txt
	$(PIN) --extra cluster --extra dev >>constraints.txt
	$(PIN) --all-extras >>constraints-vllm.txt
