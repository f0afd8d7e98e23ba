# A thin layer over CMake. `make` gives build/box.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CONFORMANCE_DATA ?= ../shared/conformance
SOAK_SECONDS ?= 600
PREFIX ?= /usr/local
DESTDIR ?=
MAKEFLAGS += --no-print-directory

.PHONY: all install uninstall package demo test test-unit test-peer test-e2e test-asan test-tsan \
	test-harnesses test-packaging check-arm64 conformance fuzz soak bench lint format clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@cmake -S . -B build --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build -j $(JOBS)

install: all
	@scripts/install add "$(DESTDIR)$(PREFIX)"

uninstall:
	@scripts/install remove "$(DESTDIR)$(PREFIX)"

package: all
	@scripts/install-packages package
	@scripts/package build/package

demo: all
	@scripts/install-packages demo
	@$(PYTHON) examples/demo/demo.py build/box

test: test-unit test-peer test-e2e

define build-sanitized
@scripts/install-packages build test
@cmake -S . -B build/sanitize -DBOX_SANITIZE=ON $(CMAKE_FLAGS) >/dev/null
@cmake --build build/sanitize -j $(JOBS) --target $(1)
endef

test-unit:
	$(call build-sanitized,unit-tests)
	@cd build/sanitize && ctest -j $(JOBS) --output-on-failure

# For other seeds: make test-peer PEER_FLAGS='--first 1000 --seeds 5000'
test-peer:
	$(call build-sanitized,cedar_driver)
	@scripts/install-packages demo
	@scripts/install-npm tests/peer build/peer
	@$(PYTHON) tests/peer/run.py build/sanitize/tests/cedar_driver build/peer $(PEER_FLAGS)

define run-e2e
@scripts/install-packages demo test
@scripts/install-npm tests/e2e/harnesses build/harnesses
@scripts/install-npm tests/e2e/mcp_peers build/mcp
@$(1) $(PYTHON) tests/e2e/run.py $(PYTEST_FLAGS)
endef

test-e2e: all
	$(call run-e2e)

test-asan:
	$(call build-sanitized,box-sanitized)
	$(call run-e2e,BOX=build/sanitize/box-sanitized)

test-tsan:
	@scripts/install-packages build
	@cmake -S . -B build/threads -DBOX_SANITIZE_THREADS=ON $(CMAKE_FLAGS) >/dev/null
	@cmake --build build/threads -j $(JOBS) --target box-sanitized
	$(call run-e2e,BOX=build/threads/box-sanitized)

# `make test` runs only pi. The others take about 1 GB.
test-harnesses: all
	@scripts/install-packages demo test
	@scripts/install-npm tests/e2e/harnesses build/harnesses
	@scripts/install-npm tests/e2e/harnesses/large build/harnesses-large
	@BOX_TEST_ALL_HARNESSES=1 $(PYTHON) tests/e2e/run.py test_harnesses.py $(PYTEST_FLAGS)

# For another length: make soak SOAK_SECONDS=3600. PYTEST_FLAGS='--within docker' is the other mode.
soak: all
	@scripts/install-packages demo test
	@BOX_TEST_SOAK_SECONDS=$(SOAK_SECONDS) $(PYTHON) tests/e2e/run.py $(PYTEST_FLAGS) -s ../soak

# Needs root, with which it makes a throw-away copy of this machine to install in.
test-packaging: package
	@scripts/install-packages demo test containers
	@$(PYTHON) -B -m pytest -q -ra -p no:cacheprovider tests/packaging $(PYTEST_FLAGS)

check-arm64:
	@scripts/install-packages build arm64
	@JOBS=$(JOBS) scripts/check-arm64

conformance: all
	$(call build-sanitized,cedar_driver sigv4_driver toml_driver)
	@scripts/install-packages demo
	@$(PYTHON) tests/conformance/run.py "$(CONFORMANCE_DATA)" build/conformance build/box \
		build/sanitize/tests

# For a short run of two: make fuzz FUZZ_SECONDS=20 FUZZ_TARGETS='http dns'
fuzz:
	@scripts/install-packages build fuzz
	@JOBS=$(JOBS) CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/fuzz $(FUZZ_TARGETS)

# For some of the rows: make bench BENCH='start work'
bench: all
	@scripts/install-packages demo bench
	@scripts/install-npm tests/peer build/peer
	@scripts/install-npm tests/e2e/mcp_peers build/mcp
	@scripts/install-npm bench/peers build/bench-peers
	@cmake --build build -j $(JOBS) --target engine-bench floor >/dev/null
	@$(PYTHON) -B bench/run.py $(BENCH)

lint:
	@scripts/install-packages build demo test lint
	@PYTHON=$(PYTHON) JOBS=$(JOBS) scripts/lint

format:
	@scripts/install-packages lint
	@scripts/sources '*.c' '*.h' '*.js' | xargs clang-format -i

clean:
	rm -rf build
