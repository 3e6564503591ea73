PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),dev$(COMMA)vllm,dev)
COMMA := ,
FOLDERS := cli cluster evaluators report sandbox schemas storage

.PHONY: run test lint install constraints schema

run: install  ## a small real HumanEval run
	$(BIN)/stagewise code HuggingFaceTB/SmolLM2-360M --tasks 0,13,23,27,29,35,45,53 -n 10 --max-new-tokens 128

# Starting Ray and importing torch use one core, so two files run at a time. Idle torch threads must not spin.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# mypy cannot follow package-dir, so it gets the package as it is installed, made of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint/stagewise
	ln -sr api/*.py $(FOLDERS) build/lint/stagewise/
	MYPYPATH=build/lint $(BIN)/mypy --strict -p stagewise

schema: install
	$(BIN)/python -m stagewise.schemas.plan_schema >docs/plan.schema.json

install: $(VENV)/.installed

# pip takes torch, because it follows a machine's settings for a CPU or CUDA build. uv is faster for the rest.
# Without bytecode, Ray takes three times as long to start.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt uv torch
	$(BIN)/uv pip install -q --python $(VENV) --compile-bytecode -c constraints.txt -e '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q api $(FOLDERS)
	touch $@

# vLLM is named so that it is the release that the contract tests run on; it decides torch and transformers.
constraints: install
	sed -i '2,$$d' constraints.txt
	echo vllm==0.32.0 | $(BIN)/uv pip compile -q pyproject.toml --all-extras -c - --no-header --no-annotate >>constraints.txt
