# Each target installs what it needs into $(VENV). All it takes is make and Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
# Extra arguments for pytest: make test ARGS="-k cutoff"
ARGS ?=

BIN := $(VENV)/bin
UV := $(BIN)/uv
# NLTK, which LlamaIndex uses, refuses to read the hard links that uv makes by default.
INSTALL = $(UV) pip install --quiet --link-mode copy --editable ".[all]"
PYTEST = $(BIN)/python -m pytest $(ARGS)

.PHONY: demo test lint record test-live test-browser test-cluster test-embedding test-full-size test-install test-mediawiki test-3.13 test-lowest
.PRECIOUS: $(VENV)/.with-%
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(BIN)/backsearch demo

test: $(VENV)/.with-test
	$(PYTEST)

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

record: $(VENV)/.with-test
	RECORD_CASSETTES=1 $(PYTEST) tests/contract/test_cassettes.py
	RECORD_CASSETTES=1 $(PYTEST) -m mediawiki tests/web/test_wikipedia.py

test-live: $(VENV)/.with-test
	$(PYTEST) -m live tests/web/test_live.py
	@$(BIN)/python -m tests.contract.live_cost
	$(PYTEST) -m live tests/contract/test_live.py

test-browser test-cluster: test-%: $(VENV)/.with-test $(VENV)/.with-%
	$(PYTEST) -m $*

test-embedding test-full-size test-install test-mediawiki: test-%: $(VENV)/.with-test
	$(PYTEST) -m $(subst -,_,$*)

# uv uses a Python 3.13 that is on the PATH or in pyenv, or else downloads one.
test-3.13: $(UV)
	PYENV_VERSION=3.13 $(UV) venv --quiet --clear --python 3.13 $(VENV)-3.13
	$(INSTALL) --python $(VENV)-3.13/bin/python --group test
	$(VENV)-3.13/bin/python -m pytest $(ARGS)

# Only the package's own dependencies go to their lower bounds; the test tools are the newest that fit.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(UV) pip compile --python $(BIN)/python --resolution lowest-direct --extra all --no-deps \
		--no-header --no-annotate --output-file $(VENV)-lowest/constraints.txt pyproject.toml
	$(INSTALL) --python $(VENV)-lowest/bin/python --group test --constraints $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/python -m pytest $(ARGS)

# The pip that comes with Python 3.11 knows no dependency groups, so it only installs uv.
$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: run make with PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.8"

$(VENV)/.installed: pyproject.toml | $(UV)
	$(INSTALL) --python $(BIN)/python
	@touch $@

$(VENV)/.with-%: pyproject.toml | $(UV)
	$(INSTALL) --python $(BIN)/python --group $*
	@touch $@
