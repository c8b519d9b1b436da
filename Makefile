PYTHON ?= python3
BIN := .venv/bin
# These need more than Debian's packages. .ci/run has them all.
OPTIONAL_TESTS := browser or clients or docker or compose or download or mysql
# In these, only the tests that are marked `engine` start a server.
QUICK_TESTS := $(addprefix tests/,explain html logs migration remedies report scenario sql \
	test_catalogue.py test_docs.py test_layout.py)
# For test-random: how many scenarios, or the first seed and how many, as in 5000+200.
SEEDS ?= 1000

.PHONY: demo test test-quick test-random clients lint

demo: .venv/.has-lockprobe
	@$(BIN)/python scripts/ensure_servers.py demo
	$(BIN)/lockprobe run outbox

test: .venv/.has-dev-tools
	@$(BIN)/python scripts/ensure_servers.py test
	$(BIN)/pytest -n auto -m "not ($(OPTIONAL_TESTS))" $(PYTEST_ARGS)

test-quick: .venv/.has-dev-tools
	$(BIN)/pytest -m "not (engine or $(OPTIONAL_TESTS))" $(QUICK_TESTS) $(PYTEST_ARGS)

# The workers mostly idle, as InnoDB's list of transactions may be read only ten times a second.
test-random: .venv/.has-dev-tools
	@$(BIN)/python scripts/ensure_servers.py test
	LOCKPROBE_TEST_SEEDS=$(SEEDS) $(BIN)/pytest -n 8 tests/differential $(PYTEST_ARGS)

# What the tests that are marked `clients` run: drivers for Node and Java, psql and mariadb.
clients:
	scripts/install-clients

lint: .venv/.has-dev-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("lockprobe needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
	$(PYTHON) -m venv .venv

.venv/.has-lockprobe: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.has-dev-tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.has-lockprobe
