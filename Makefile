# Everything that these targets install or download stays in .venv and .cache.

PYTHON ?= python3
COMFYUI_DIR ?= $(CURDIR)/.cache/ComfyUI
AVATARTEX_MODELS ?= $(CURDIR)/.cache/models
export COMFYUI_DIR AVATARTEX_MODELS

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
# The pack itself pins nothing. This is the torch that its tests run on.
TORCH := torch==2.14.1 torchvision==0.29.1

# The tests run a server and a browser beside themselves, and torch's threads stall on a busy machine.
TEST_THREADS := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
VALIDATOR := .cache/node/node_modules/gltf-validator

.PHONY: demo test comfy lint types models workflows

demo: models
	$(BIN)/avatartex reconstruct samples/avatartex_portrait.jpg -o out

test: models .venv/.dev $(if $(shell command -v npm),$(VALIDATOR))
	$(TEST_THREADS) $(BIN)/pytest $(ARGS)

comfy: models .venv/.comfy
	$(BIN)/python -m avatartex.tools.comfy $(ARGS)

workflows: models .venv/.dev
	$(BIN)/python -m avatartex.tools.workflow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/.dev
	@mkdir -p .cache/types
	@ln -sfn "$(CURDIR)" .cache/types/avatartex
	$(BIN)/mypy

models: .venv/.pack
	@$(BIN)/python -m avatartex.tools.fetch models

$(VALIDATOR):
	npm install --silent --prefix .cache/node gltf-validator@2.0.0-dev.3.10

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.pack: pyproject.toml requirements.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a few minutes."
	$(INSTALL) $(TORCH) --editable .
	@touch $@

.venv/.comfy: .venv/.pack
	$(BIN)/python -m avatartex.tools.fetch comfyui
	grep -v comfyui-workflow-templates "$(COMFYUI_DIR)/requirements.txt" > .venv/comfyui-requirements.txt
	$(INSTALL) $(TORCH) --requirement .venv/comfyui-requirements.txt
	@touch $@

.venv/.dev: .venv/.comfy
	$(INSTALL) $(TORCH) --editable ".[dev]"
	@touch $@
