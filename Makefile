# Shortcuts round CMake. With PYTHON=... they use that interpreter's packages, and make no virtual environment.
VENV := $(CURDIR)/.venv
ifndef PYTHON
PYTHON := $(VENV)/bin/python
PACKAGES := $(VENV)/installed
endif
export PATH := $(VENV)/bin:$(PATH)
JOBS ?= $(shell nproc)
# Only the card at hand, or else Hopper.
CUDAARCHS ?= $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | head -1 | grep -E '^[0-9.]+$$' | tr -d .),90)-real
export CUDAARCHS

TESTED = -DPUMICE_TESTS=ON -DPUMICE_PYTHON=ON -DPython_EXECUTABLE=$$(command -v $(PYTHON))
PYTEST = $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
PYTEST_FLAGS ?= -n $(JOBS)
C_FILES = $(shell find include src tests examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cpp')

.PHONY: run test test-frameworks sanitize sanitize-gpu stress packages lint format bench clean build/native build/emulated build/sanitized

run: $(if $(shell command -v cmake),,$(PACKAGES))
	cmake -B build/native
	cmake --build build/native -j $(JOBS) --target turing pumice_program
	build/native/bin/turing

test: build/native build/emulated
	PYTHONPATH=build/native/python $(PYTEST)
	PYTHONPATH=build/emulated/python $(PYTEST) -m gpu

# With an interpreter that has more frameworks than `make test` installs; after that, whose build it uses.
test-frameworks:
	PYTHONPATH=build/native/python $(PYTEST) -m frameworks

sanitize: build/sanitized
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=build/sanitized/python $(PYTEST) -m "not slow and not frameworks"

# These two need a card and PyTorch. Each file has a process to itself, and runs whatever became of the others.
stress: build/native
	status=0; for file in test_hard_matrices test_threads test_memory full_card huge_arrays; do \
	    PYTHONPATH=build/native/python $(PYTHON) -m pytest -q -rsP -m gpu --effort 1000 tests/$$file.py || status=1; \
	done; exit $$status

sanitize-gpu: build/native
	PYTHONPATH=build/native/python $(PYTHON) -m pytest -q -s tests/every_kernel.py

packages: $(PACKAGES)
	$(PYTHON) -m pip install -q build
	.ci/packages $$(command -v $(PYTHON))

bench: build/native
	PYTHONPATH=build/native/python $(PYTHON) -m bench $(ARGS)

lint: $(PACKAGES)
	$(PYTHON) -m pip install -q ruff mypy
	cmake -B build/emulated $(TESTED) -DPUMICE_GPU=emulated
	clang-format --dry-run -Werror $(C_FILES)
	$(PYTHON) .ci/tidy.py build/emulated
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

format:
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format

build/emulated: OPTIONS = -DPUMICE_GPU=emulated
build/sanitized: OPTIONS = -DPUMICE_GPU=emulated -DPUMICE_SANITIZE=ON
build/native build/emulated build/sanitized: $(PACKAGES)
	cmake -B $@ $(TESTED) $(OPTIONS)
	cmake --build $@ -j $(JOBS)

$(VENV)/installed: tests/requirements.txt
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install -q -r $<
	touch $@

clean:
	rm -rf build $(VENV)
