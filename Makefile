PYTHON ?= python3
VENV ?= .venv
# The build that the project is developed on; the package itself takes any torch from 2.6 on.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup demo test test-cuda lint docs compare bench forecast scale fuzz

setup: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(TORCH) --editable '.[slurm,report,xlsx,dev]'
	$(BIN)/python -m compileall -q mlptools
	touch $@

demo: $(READY)
	$(BIN)/mlptools demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

# In your own environment, with its build of torch. It installs nothing, and fails without a GPU.
test-cuda:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no CUDA GPU")'
	PYTHONPATH="$(CURDIR)" $(PYTHON) -m pytest tests/distributed/test_cuda.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	$(BIN)/python -m tools.reference

# RESULTS is a folder of published results; see compliance/README.md.
compare: $(READY)
	$(BIN)/python -m compliance.compare $(or $(RESULTS),compliance/samples)

bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(RESULTS)
	$(BIN)/python -m benchmarks.jobs

forecast: $(READY)
	$(BIN)/python -m benchmarks.forecast $(or $(RESULTS),compliance/samples)

scale: $(READY)
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.ranks

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m compliance.fuzz -max_total_time=600 -max_len=96 -len_control=0 -dict=compliance/fuzz.dict
