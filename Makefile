# `make` runs the paper's studies. Paths stay relative, so the folder's name may have spaces.
PYTHON ?= python$(shell cat .python-version)
CORES ?= 2
RUN = .venv/bin/python -m
READY = .venv/.installed
LOWEST ?= .venv-lowest

.PHONY: studies env test test-quick test-thorough test-lowest test-slurm lint pins

studies: $(READY)
	$(RUN) snakemake --cores $(CORES)

env: $(READY)

test: $(READY)
	$(RUN) pytest --numprocesses $(CORES) -m "not thorough" $(PYTEST_ARGS)

test-thorough: $(READY)
	$(RUN) pytest --numprocesses $(CORES) -m thorough $(PYTEST_ARGS)

# The oldest Python and dependencies that pyproject.toml allows. Needs uv.
test-lowest:
	uv venv --quiet --clear --python 3.14 "$(LOWEST)"
	uv pip install --quiet --compile-bytecode --python "$(LOWEST)" --resolution lowest-direct \
		--editable ".[cluster]" "pytest>=9" "pytest-xdist>=3.8"
	"$(LOWEST)/bin/python" -m pytest --numprocesses $(CORES) $(PYTEST_ARGS)

test-quick: $(READY)
	$(RUN) pytest --numprocesses $(CORES) -m "not slow and not thorough"

# The Slurm plugin slows every start where there is no cluster, so it gets an environment of its
# own. That lies outside this folder, whose path may have a space, which a cluster's jobs refuse.
test-slurm:
	set -e; env=$$(mktemp -d); trap 'rm -r "$$env"' EXIT; \
	$(PYTHON) -m venv "$$env"; \
	"$$env/bin/python" -m pip install --quiet --disable-pip-version-check \
		--constraint requirements.txt --editable ".[slurm,cluster]" pytest pytest-xdist; \
	tests/slurm/one_node.sh "$$env/bin/python" -m pytest tests/slurm tests/pipeline/test_profiles.py

lint: $(READY)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/snakefmt --check Snakefile workflow
	$(RUN) snakemake --lint

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --disable-pip-version-check --requirement requirements.txt
	$(RUN) pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(RUN) compileall -q src
	touch $@

# Needs uv. Add `--upgrade` to move past the present pins.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.14 --quiet \
		--no-annotate --custom-compile-command "make pins" --output-file requirements.txt
