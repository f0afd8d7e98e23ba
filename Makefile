# A thin layer over CMake. `make` gives build/box.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
MAKEFLAGS += --no-print-directory

.PHONY: all demo test test-unit test-e2e lint format clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@cmake -S . -B build --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build -j $(JOBS)

demo: all
	@scripts/install-packages demo
	@$(PYTHON) examples/demo/demo.py build/box

test: test-unit test-e2e

test-unit:
	@scripts/install-packages build test
	@cmake -S . -B build/sanitize -DBOX_SANITIZE=ON $(CMAKE_FLAGS) >/dev/null
	@cmake --build build/sanitize -j $(JOBS) --target unit-tests
	@cd build/sanitize && ctest -j $(JOBS) --output-on-failure

test-e2e: all
	@scripts/install-packages demo test
	@scripts/install-npm tests/e2e/harnesses build/harnesses
	@$(PYTHON) tests/e2e/run.py $(PYTEST_FLAGS)

lint:
	@scripts/install-packages build test lint
	@PYTHON=$(PYTHON) JOBS=$(JOBS) scripts/lint

format:
	@scripts/install-packages lint
	@scripts/sources '*.c' '*.h' | xargs clang-format -i

clean:
	rm -rf build
