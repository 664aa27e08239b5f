# Every Swift command gets the same SWIFT_FLAGS, because a change of flags rebuilds everything.
SWIFT_FLAGS ?=
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
SOAK_SECONDS ?= 600
SOAK_SEED ?= 1
BACKEND ?= file
PREFIX ?= /usr/local
DESTDIR ?=
# Folders of packaging/ that `make install` and `make uninstall` act on. Empty is all of them.
PACKAGES ?=
export PREFIX DESTDIR

VENV := .build/venv/bin
REPORTS := .build/reports
# Many tests wait for a timeout or a program, so three keep two cores busy.
PYTEST := $(VENV)/pytest --numprocesses 3 --dist loadfile
# The end-to-end tests of `make check`: a few seconds with each program and module.
CHECK_TESTS := daemon/keys/test_life_cycle.py daemon/keys/test_sealing.py daemon/gates/test_lock_state.py \
	programs/keystorectl/test_keys.py adapters/pkcs11/test_tools.py apps/server/test_factors.py \
	apps/devicebind/test_sdk.py apps/vault/test_documents.py project/test_fixtures.py
# -z now makes the table of imported functions read-only before the program runs.
RELEASE := swift build --configuration release --static-swift-stdlib -Xlinker -z -Xlinker now $(SWIFT_FLAGS)
SHELL_SCRIPTS = $(shell grep -rlIE '^.!/bin/(ba)?sh$$' --exclude='*.py' .ci scripts packaging Tests)

.PHONY: build install uninstall deb demo demo-login check test test-swift test-long test-sweeps test-sanitized test-system test-browsers test-upgrade test-debian13 bench soak fuzz screenshot baselines fixtures lint format clean
.NOTPARALLEL:

# Every program of Package.swift and the two modules, which need no Swift runtime, in .build/release.
# packaging/PACKAGE/files says which of them are installed.
build:
	@scripts/setup build
	$(RELEASE)
	scripts/link-module release

# It builds nothing, so that root needs no Swift and leaves no file in .build.
install uninstall:
	@scripts/install $@ $(PACKAGES)

deb:
	@scripts/setup build deb
	@$(MAKE) --no-print-directory build
	@scripts/make-deb

demo:
	$(if $(filter file tpm,$(BACKEND)),,$(error BACKEND is "$(BACKEND)"; use file or tpm))
	@scripts/setup build demo-$(BACKEND)
	@$(MAKE) --no-print-directory build
	@scripts/demo $(BACKEND)

demo-login:
	@scripts/setup build demo-login
	@$(MAKE) --no-print-directory build
	@scripts/demo-login

check: lint test-swift
	$(PYTEST) $(CHECK_TESTS:%=Tests/EndToEnd/%) $(PYTEST_FLAGS)

test: test-swift
	$(PYTEST) -m 'not long' --junit-xml $(REPORTS)/end-to-end.xml $(PYTEST_FLAGS)

# They run one at a time, since those that compute would starve those that await a task.
test-swift:
	@scripts/setup build test
	@rm -rf $(REPORTS) && mkdir -p $(REPORTS)
	swift build --build-tests $(SWIFT_FLAGS)
	scripts/link-module debug
	swift test --skip-build --no-parallel --xunit-output $(REPORTS)/unit.xml $(SWIFT_FLAGS)

test-long: test-sweeps test-sanitized test-browsers test-upgrade test-debian13 fuzz soak

# Every step of every fault sweep with every kind of fault, and the other tests that are too slow for `make test`.
test-sweeps:
	@scripts/setup build test
	swift build $(SWIFT_FLAGS)
	KEYSTORED_ALL_FAULTS=1 $(PYTEST) --dist load -m 'long or sample' $(PYTEST_FLAGS)

test-sanitized:
	@scripts/setup build test
	SWIFT_FLAGS='$(SWIFT_FLAGS)' scripts/test-sanitized $(PYTEST_FLAGS)

# The packages, installed in a container and in a virtual machine. It needs root.
test-system:
	@scripts/setup build deb system
	@$(MAKE) --no-print-directory deb
	@mkdir -p $(REPORTS) && rm -f $(REPORTS)/system.xml
	$(VENV)/pytest Tests/System -m 'not long' --junit-xml $(REPORTS)/system.xml $(PYTEST_FLAGS)

# Chromium and Firefox with passkeys, in a virtual machine. It needs root.
test-browsers:
	@scripts/setup build deb system
	@$(MAKE) --no-print-directory deb
	$(VENV)/pytest Tests/System/test_passkeys.py -m long $(PYTEST_FLAGS)

# The last release's packages, built from the history and upgraded to today's while they run. It needs root.
test-upgrade:
	@scripts/setup build deb system
	@scripts/make-released-debs
	@$(MAKE) --no-print-directory deb
	$(VENV)/pytest Tests/System/test_upgrade.py $(PYTEST_FLAGS)

# The demo, the tests and the packages on Debian 13, with its libraries and its systemd. It needs root.
test-debian13:
	@scripts/setup debian13
	scripts/debian13 'make demo test test-system; \
		$(VENV)/python scripts/check_reports.py $(REPORTS)/{unit,end-to-end,system}'

# The benchmarks start daemons and chips as the tests do. docs/performance.md has the method.
bench:
	@scripts/setup build bench
	@$(MAKE) --no-print-directory build
	KEYSTORED_PROGRAMS=.build/release PYTHONPATH=Benchmarks:Tests/EndToEnd $(VENV)/python -m bench $(BENCH_FLAGS)

# 200 clients against a daemon that is locked, reloaded and killed, on a chip that loses power. It needs root.
soak:
	@scripts/setup build soak
	@$(MAKE) --no-print-directory build
	KEYSTORED_PROGRAMS=.build/release PYTHONPATH=Tests/Soak:Tests/EndToEnd $(VENV)/python -m soak \
		--seconds $(SOAK_SECONDS) --seed $(SOAK_SEED)

# It makes docs/prompt.png anew, and needs root.
screenshot:
	@scripts/setup build test screenshot
	swift build $(SWIFT_FLAGS)
	PYTHONPATH=Tests/EndToEnd $(VENV)/python scripts/screenshot.py docs/prompt.png

# They add to Tests/Compatibility, as docs/compatibility.md describes.
baselines fixtures:
	@scripts/setup build test
	swift build $(SWIFT_FLAGS)
	PYTHONPATH=Tests/EndToEnd $(VENV)/python Tests/Compatibility/make_$@.py

# scripts/fuzz reads FUZZ_SECONDS, FUZZ_TARGETS and FUZZ_JOBS. docs/testing.md has the method.
fuzz:
	@scripts/setup build fuzz
	scripts/fuzz

lint:
	@scripts/setup lint
	swift format lint --strict --parallel --recursive Package.swift Sources Tests Benchmarks docs/examples
	$(VENV)/ruff check
	$(VENV)/ruff format --check scripts Tests Benchmarks
	$(VENV)/mypy
	$(VENV)/python scripts/check_imports.py
	shellcheck $(SHELL_SCRIPTS)

format:
	@scripts/setup lint
	swift format --in-place --parallel --recursive Package.swift Sources Tests Benchmarks docs/examples
	$(VENV)/ruff format scripts Tests Benchmarks

clean:
	rm -rf .build
