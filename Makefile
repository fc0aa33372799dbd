PYTHON ?= python3
VENV ?= .venv
# The build that the project is developed on; the package itself takes any torch from 2.6 on.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
DEMO_READY := $(VENV)/.demo-ready
READY := $(VENV)/.ready
# Compiling every module would take most of the time, and the demo imports few of them.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
OLDEST_VENV ?= .venv-oldest
OLDEST_TORCH := $(shell sed -n 's/.*"torch>=\([0-9.]*\)".*/\1/p' pyproject.toml)
# As the llama2_70b_lora reference pins them. Lightning 2.0 imports pkg_resources, which later setuptools lack.
OLDEST_FRAMEWORKS := transformers==4.38.1 accelerate==0.27.2 peft==0.8.2 lightning==2.0.9.post0 pytorch-lightning==2.0.0 \
	'setuptools<80'
STACKS_VENV ?= .venv-stacks
# Later releases of torchtitan need a GPU's attention, or a nightly torch.
STACKS := torchtitan==0.2.2 'tokenizers<1' triton megatron-core==0.16.1 deepspeed==0.20.4
# Twice as many workers as two cores, since many tests wait for other processes.
PYTEST := -m pytest --numprocesses 4 --dist worksteal

.PHONY: setup setup-oldest demo quick test test-oldest test-cuda test-stacks lint docs compare bench forecast scale fuzz

setup: $(READY)

$(DEMO_READY): pyproject.toml
	@echo "[1/3] Making the environment $(VENV)"
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@echo "[2/3] Installing $(TORCH), the largest part"
	@$(INSTALL) $(TORCH)
	@echo "[3/3] Installing mlptools, the official mlperf-logging, and plotly for the demo's report"
	@$(INSTALL) --editable '.[report]'
	@touch $@

# Some packages hold files for other versions of Python, which cannot be compiled.
$(READY): $(DEMO_READY)
	@echo "Adding the extras, the test tools, and the frameworks that the tests run; this takes a few minutes"
	@$(INSTALL) $(TORCH) --editable '.[slurm,report,xlsx,dev]'
	@$(BIN)/python -m compileall -qq -j0 $(VENV)/lib mlptools || true
	@touch $@

demo: $(DEMO_READY)
	@env -u PYTHONDONTWRITEBYTECODE $(BIN)/mlptools demo

# torch is hidden, so a new test that starts ranks fails here until it moves to a with_torch folder.
quick: $(READY)
	PYTHONPATH="$(CURDIR)/tests/stand_in/no_torch" $(BIN)/python $(PYTEST) --numprocesses 2 -m 'not slow' $(ARGS)

test: $(READY)
	$(BIN)/python $(PYTEST) $(ARGS)

# The tests of ranks, logger, launcher and callbacks. They run on the oldest torch and frameworks.
test-oldest: $(OLDEST_VENV)/.ready
	$(OLDEST_VENV)/bin/python $(PYTEST) $(wildcard tests/with_torch tests/*/with_torch) tests/host \
		$(addprefix tests/logger/,test_logger.py test_run.py test_writing.py) -k 'not (jax or planted)' $(ARGS)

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
	PYTHONPATH="$(CURDIR)" $(PYTHON) -m pytest -m cuda $(ARGS) \
		tests/distributed/with_torch/test_devices.py tests/reproduce/with_torch/test_unchanged_jobs.py

# The jobs run in an environment of their own, without mlptools, as a user's may.
test-stacks: $(READY)
	test -x $(STACKS_VENV)/bin/python || $(PYTHON) -m venv $(STACKS_VENV)
	$(STACKS_VENV)/bin/python -m pip install --quiet $(TORCH) $(STACKS)
	PATH="$(abspath $(STACKS_VENV))/bin:$$PATH" STACKS_PYTHON=$(abspath $(STACKS_VENV))/bin/python \
		$(BIN)/python -m pytest tests/reproduce/stacks/check_stacks.py $(ARGS)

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
	$(BIN)/python -m benchmarks.broken_runs $(or $(RESULTS),compliance/samples)
	$(BIN)/python -m benchmarks.odds $(or $(RESULTS),compliance/samples)

scale: $(READY)
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.jobs barriers
	$(BIN)/python -m benchmarks.watch
	$(BIN)/python -m benchmarks.probe
	$(BIN)/python -m benchmarks.clock_start
	$(BIN)/python -m benchmarks.on_the_clock

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m compliance.fuzz -max_total_time=600 -max_len=96 -len_control=0 -dict=compliance/fuzz.dict
