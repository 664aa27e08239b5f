# Every Swift command gets the same SWIFT_FLAGS, because a change of flags rebuilds everything.
SWIFT_FLAGS ?=
PYTEST_FLAGS ?=
BACKEND ?= file

VENV := .build/venv/bin
REPORTS := .build/reports
RELEASE := swift build --configuration release --static-swift-stdlib $(SWIFT_FLAGS)

.PHONY: build demo test lint format clean
.NOTPARALLEL:

# Programs that need no Swift runtime, in .build/release.
build:
	@scripts/setup build
	$(RELEASE) --product keystored
	$(RELEASE) --product keystored-prints
	$(RELEASE) --product keystorectl

demo:
	$(if $(filter file tpm,$(BACKEND)),,$(error BACKEND is "$(BACKEND)"; use file or tpm))
	@scripts/setup build demo-$(BACKEND)
	@$(MAKE) --no-print-directory build
	@scripts/demo $(BACKEND)

test:
	@scripts/setup build test
	@rm -rf $(REPORTS) && mkdir -p $(REPORTS)
	swift build --build-tests $(SWIFT_FLAGS)
	swift test --skip-build --xunit-output $(REPORTS)/unit.xml $(SWIFT_FLAGS)
	$(VENV)/pytest --numprocesses 2 --dist loadfile --junit-xml $(REPORTS)/end-to-end.xml $(PYTEST_FLAGS)

lint:
	@scripts/setup lint
	swift format lint --strict --parallel --recursive Package.swift Sources Tests
	$(VENV)/ruff check
	$(VENV)/ruff format --check scripts Tests
	$(VENV)/mypy
	shellcheck .ci/run scripts/setup scripts/demo Tests/EndToEnd/consumer/without-libraries

format:
	@scripts/setup lint
	swift format --in-place --parallel --recursive Package.swift Sources Tests
	$(VENV)/ruff format scripts Tests

clean:
	rm -rf .build
