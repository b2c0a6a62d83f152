# Needs Python 3.11 or later, and make. Everything else goes into .venv/ and .tools/.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := $(CURDIR)/.venv/bin
READY := .venv/.ready
LOWEST := .tools/lowest

.PHONY: demo test test-lowest lint bench cluster reference install lock

demo: $(READY)
	cd examples/demo && ../../.venv/bin/axon request --output '{ matching: string[], count: number }' \
		'Read each page of the manual. Which have "PostgreSQL" in their text, and how many are those?'

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -rs $(TESTS)

# The tests again, on the oldest version of each dependency that pyproject.toml allows.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear --python 3.11 $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) --resolution lowest-direct --all-extras pyproject.toml > $(LOWEST)/pins.txt
	$(UV) pip install --quiet --python $(LOWEST) --compile-bytecode -r $(LOWEST)/pins.txt --group dev --editable .
	$(LOWEST)/bin/pytest -n 2 --dist loadfile -rs $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.peers

cluster: $(READY)
	$(BIN)/python -m scripts.cluster $(PROJECT)

reference: $(READY)
	$(BIN)/python -m scripts.reference

install: $(READY)

# Unlike uv.lock, this format holds versions and hashes but no addresses, so it works behind any mirror.
lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate \
		--all-extras --group dev --no-emit-package axon-runtime pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock hatch_build.py deno.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip sync --quiet --python .venv --compile-bytecode requirements.lock
	$(UV) pip install --quiet --python .venv --no-deps --editable .
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv
