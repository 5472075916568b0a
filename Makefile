# Each target sets up what it needs. ARGS goes to its command: make test ARGS='-k yolo'.
PYTHON ?= python3
VENV ?= .venv

BIN := $(VENV)/bin
READY := $(VENV)/ready-for-$(or $(ROS_DISTRO),wheels)
# The message packages that were built beside a sourced ROS keep their libraries here.
export LD_LIBRARY_PATH := $(abspath $(VENV))/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))

.PHONY: setup demo test test-mock-gpu gpu-check lint bench

setup: $(READY)

demo: setup
	$(BIN)/detpost demo $(ARGS)

# A sourced ROS brings pytest plug-ins that only its own, older pytest can load.
test: setup
	$(BIN)/python -m pytest --disable-plugin-autoload -p xdist -n auto --maxprocesses 4 \
		--dist loadfile $(ARGS)

# The `gpu` tests, through the real CuPy over a mock driver.
test-mock-gpu: setup
	$(MAKE) test ARGS='--mock-gpu -k gpu test/core test/cuda test/nodes/test_batches.py benchmarks $(ARGS)'

# With the Python that has CuPy, since setting up would need a network.
gpu-check:
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTHON) -m tools.gpu_check $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(wildcard detpost_ros/core/backends/cuda/kernels/* test/cuda/simt/*)
	$(BIN)/mypy

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): setup.py $(wildcard tools/*.py tools/requirements/*) detpost_ros/messages/definitions.py
	$(PYTHON) -m tools.make_venv $(VENV)
	@echo 'Compiling the CPU back end, so that the first node starts at once'
	$(BIN)/python -c "from detpost_ros.core import *; Postprocessor.from_config('yolov8', backend='cpu')"
	touch $@
