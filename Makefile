# Each target installs what it needs into $(VENV). All it takes is make and Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
# Extra arguments for pytest: make test ARGS="-k cutoff"
ARGS ?=

BIN := $(VENV)/bin
UV := $(BIN)/uv
# NLTK, which LlamaIndex uses, refuses to read the hard links that uv makes by default.
INSTALL = $(UV) pip install --quiet --link-mode copy
INSTALL_KNOWN_GOOD = $(INSTALL) --python $(BIN)/python --constraints constraints.txt --editable ".[all]"
PYTEST = $(BIN)/python -m pytest $(ARGS)
IN_PARALLEL = --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint record constraints test-agents test-live test-browser test-cluster test-embedding test-full-size \
	test-inspect test-install test-lowest test-mcp test-mediawiki test-newest
.PRECIOUS: $(VENV)/.with-%
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(BIN)/backsearch demo

test: $(VENV)/.with-test
	$(PYTEST) $(IN_PARALLEL)

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

record: $(VENV)/.with-test
	RECORD_CASSETTES=1 $(PYTEST) tests/contract/test_cassettes.py
	RECORD_CASSETTES=1 $(PYTEST) -m mediawiki tests/web/test_wikipedia.py tests/archive/test_pull_events.py

# Moves every pinned version to its newest release. Run `make test` before committing the result.
constraints: $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate --extra all \
		--group test --group lint --group browser --group cluster --output-file constraints.txt pyproject.toml

test-live: $(VENV)/.with-test
	$(PYTEST) -m live tests/web/test_live.py
	@$(BIN)/python -m tests.contract.live_cost
	$(PYTEST) -m live tests/contract/test_live.py

test-browser test-cluster: test-%: $(VENV)/.with-test $(VENV)/.with-%
	$(PYTEST) -m $*

test-embedding test-full-size test-install test-mediawiki: test-%: $(VENV)/.with-test
	$(PYTEST) -m $(subst -,_,$*)

# Other people's agents, the MCP SDK and Inspect each conflict with the test group, so they get their own environments.
test-agents: $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-agents
	$(INSTALL) --python $(VENV)-agents/bin/python --editable ".[langchain,llamaindex,archive,backtest]" --group agents
	$(VENV)-agents/bin/python -m pytest $(ARGS) -m agents tests/agents

test-mcp: $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-mcp
	$(INSTALL) --python $(VENV)-mcp/bin/python --editable ".[mcp]" --group mcp-clients
	$(VENV)-mcp/bin/python -m pytest $(ARGS) -m mcp tests/mcp

test-inspect: $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-inspect
	$(INSTALL) --python $(VENV)-inspect/bin/python --editable ".[backtest]" --group inspect
	$(VENV)-inspect/bin/python -m pytest $(ARGS) -m inspect tests/episodes/test_inspect.py

# The newest release of every package, on a Python 3.13 that is on the PATH or in pyenv, or that uv downloads.
test-newest: $(UV)
	PYENV_VERSION=3.13 $(UV) venv --quiet --clear --python 3.13 $(VENV)-newest
	$(INSTALL) --python $(VENV)-newest/bin/python --editable ".[all]" --group test
	$(VENV)-newest/bin/python -m pytest $(ARGS) $(IN_PARALLEL)

# Only the package's own dependencies go to their lower bounds; the test tools are the newest that fit.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(UV) pip compile --python $(BIN)/python --resolution lowest-direct --extra all --no-deps \
		--no-header --no-annotate --output-file $(VENV)-lowest/constraints.txt pyproject.toml
	$(INSTALL) --python $(VENV)-lowest/bin/python --editable ".[all]" --group test \
		--constraints $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/python -m pytest $(ARGS) $(IN_PARALLEL)

# The pip that comes with Python 3.11 knows no dependency groups, so it only installs uv.
$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: run make with PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(UV)
	$(INSTALL_KNOWN_GOOD)
	@touch $@

$(VENV)/.with-%: pyproject.toml constraints.txt | $(UV)
	$(INSTALL_KNOWN_GOOD) --group $*
	@touch $@
