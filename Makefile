PYTHON ?= python3
VENV ?= .venv
# The build that the project is developed on; the package itself takes any torch from 2.6 on.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
READY := $(VENV)/.ready
OLDEST_VENV ?= .venv-oldest
OLDEST_TORCH := $(shell sed -n 's/.*"torch>=\([0-9.]*\)".*/\1/p' pyproject.toml)
# As the llama2_70b_lora reference pins them. Lightning 2.0 imports pkg_resources, which later setuptools lack.
OLDEST_FRAMEWORKS := transformers==4.38.1 accelerate==0.27.2 peft==0.8.2 lightning==2.0.9.post0 pytorch-lightning==2.0.0 \
	'setuptools<80'
# One worker more than two cores, since many tests wait for other processes.
PYTEST := -m pytest --numprocesses 3 --dist worksteal

.PHONY: setup setup-oldest demo quick test test-oldest test-cuda lint docs compare bench forecast scale fuzz

setup: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(TORCH) --editable '.[slurm,report,xlsx,dev]'
	$(BIN)/python -m compileall -q mlptools
	touch $@

demo: $(READY)
	$(BIN)/mlptools demo

# torch is hidden, so a new test that starts ranks fails here until it moves to tests/distributed.
quick: $(READY)
	PYTHONPATH="$(CURDIR)/tests/stand_in/no_torch" $(BIN)/python $(PYTEST) --numprocesses 2 -m 'not slow' $(ARGS)

test: $(READY)
	$(BIN)/python $(PYTEST) $(ARGS)

# The tests of ranks, logger, launcher and callbacks. They run on the oldest torch and frameworks.
test-oldest: $(OLDEST_VENV)/.ready
	$(OLDEST_VENV)/bin/python $(PYTEST) tests/distributed tests/test_host.py tests/test_logger.py \
		tests/test_run.py tests/test_writing.py -k 'not (jax or planted)' $(ARGS)

setup-oldest: $(OLDEST_VENV)/.ready

# micromamba fetches a CPU build of torch from conda-forge; PyPI's brings all of CUDA.
$(OLDEST_VENV)/.ready: pyproject.toml
	micromamba create --quiet --yes --prefix $(abspath $(OLDEST_VENV)) --channel conda-forge \
		'pytorch=$(OLDEST_TORCH).*=cpu*' python=3.11 pip
	$(OLDEST_VENV)/bin/python -m pip install --quiet --editable '.[torch,slurm,report]' $(OLDEST_FRAMEWORKS) \
		hypothesis opencv-python-headless pytest pytest-xdist torchdata
	touch $@

# In your own environment, with its build of torch. It installs nothing, and fails without a GPU.
test-cuda:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no CUDA GPU")'
	PYTHONPATH="$(CURDIR)" $(PYTHON) -m pytest tests/distributed/test_devices.py -m cuda $(ARGS)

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
	$(BIN)/python -m benchmarks.speed $(RESULTS) $(ARGS)

forecast: $(READY)
	$(BIN)/python -m benchmarks.forecast $(or $(RESULTS),compliance/samples)
	$(BIN)/python -m benchmarks.projection $(or $(RESULTS),compliance/samples)

scale: $(READY)
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.jobs barriers
	$(BIN)/python -m benchmarks.watch

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m compliance.fuzz -max_total_time=600 -max_len=96 -len_control=0 -dict=compliance/fuzz.dict
