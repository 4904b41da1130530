# The system's Python comes first, since other accounts cannot run one in a private home.
PYTHON ?= $(shell for p in /usr/bin/python3 python3; do \
	$$p -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$p && break; done)
BIN := .venv/bin
INSTALL := umask 022 && $(BIN)/pip install --quiet --disable-pip-version-check -c requirements.lock
UV := uv==0.13.15

.PHONY: demo test test-fast test-offline test-install test-systemd test-container soak pull-requests bench lint tools lock clean

demo: .venv/demo
	@XDG_CACHE_HOME="$(CURDIR)/.tools/downloads" exec $(BIN)/forgebot demo --cache .tools/demo $(ARGS)

# Linting and installing each keep only one core busy, so they run beside the other steps.
# A step that fails stops no other, so one run reports every failure.
test:
	$(MAKE) -j3 --keep-going lint test-install test-offline

test-fast: .venv/dev
	$(BIN)/pytest -q --fast -n auto --maxprocesses 4 --dist worksteal

test-offline: tools
	$(BIN)/pytest -n 4 --dist worksteal

test-install: .venv/dev
	$(BIN)/pytest -q --online

test-systemd: tools
	$(BIN)/pytest --systemd tests/operations

test-container: tools
	$(BIN)/pytest --container tests/container

soak: tools
	$(BIN)/python -m tests.soak $(ARGS)

pull-requests: tools
	$(BIN)/python -m tests.pull_requests $(ARGS)

bench: tools
	missed=0; for each in 'gateway $(ARGS)' markdown pushes rooms terminal; do \
		$(BIN)/python -m tests.benchmarks.$$each || missed=1; done; exit $$missed

lint: .venv/dev
	failed=0; for each in 'ruff check' 'ruff format --check' mypy lint-imports; do \
		$(BIN)/$$each || { echo "$$each failed" >&2; failed=1; }; done; exit $$failed

# Other accounts and sandboxes cannot store bytecode, and would compile it at each start.
tools: .venv/dev
	umask 022 && $(BIN)/python -m compileall -q forgebot aaau agents
	$(BIN)/python -m tests.support.tools

lock: .venv/dev
	$(INSTALL) $(UV)
	$(BIN)/uv pip compile --quiet --system-certs --extra dev --python-version 3.11 \
		--no-header --no-annotate pyproject.toml -o requirements.lock

clean:
	rm -rf .venv .tools dist

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "forgebot needs Python 3.11 or later, with venv." >&2; exit 1; }
	@umask 022 && $(PYTHON) -m venv .venv

.venv/demo: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing forgebot and its libraries into .venv. This takes a while, but only once."
	@said=$$($(INSTALL) -e '.[demo]' 2>&1) || { printf '%s\n' "$$said" >&2; exit 1; }
	@touch $@

# uv takes half of pip's CPU time. Files from its cache could be closed to other accounts.
.venv/dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) $(UV)
	umask 022 && $(BIN)/uv pip install --quiet --system-certs --no-cache --compile-bytecode \
		--python $(BIN)/python -c requirements.lock -e '.[dev]'
	touch $@
