PYTHON ?= python3
VENV ?= .venv
TOOLS ?= $(or $(HUSHKUBE_TOOLS),$(HOME)/.cache/hushkube-tools)
PIP_INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST = $(VENV)/bin/python -m pytest -n 2 --dist loadfile -rfEs

.PHONY: run test test-all lint tools

# Start a cluster with three pods. ARGS adds flags, as in `make run ARGS="--port 7443"`.
run: $(VENV)/.installed
	@exec $(VENV)/bin/hushkube up -f examples/hello.yaml $(ARGS)

test: $(VENV)/.installed-dev
	@! command -v micromamba >/dev/null || $(MAKE) --no-print-directory tools || echo "Going on without kubectl and upstream."
	$(PYTEST) -m "not slow" $(ARGS)

# Also the slow suites: the comparisons with upstream, crashes, containerd, etcd, the kubelet and the manual's commands.
test-all: test
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# kubectl, Helm and upstream Kubernetes, which some tests drive or compare with.
tools:
	@cmp -s tests/tools.txt $(TOOLS)/tools.txt || micromamba create --yes --quiet --prefix $(TOOLS) --channel conda-forge --file tests/tools.txt
	@cp tests/tools.txt $(TOOLS)/tools.txt

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("hushkube needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --editable .
	@$(VENV)/bin/python -m compileall -q src
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@
