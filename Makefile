# Every target sets up what it needs, in .venv.

# constraints.txt is for Python 3.11. The system's own is preferred, since it is an optimized build.
SUITS := import ensurepip, sys; assert sys.version_info[:2] == (3, 11)
PYTHON ?= $(shell /usr/bin/python3 -c '$(SUITS)' 2>/dev/null && echo /usr/bin/)python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PIP_DISABLE_PIP_VERSION_CHECK := 1

SOURCES := setup.py guild_raytune.pth $(shell find guild_raytune -type f -not -name '*.pyc')

# The environments of `make versions`. They lack torch, whose build on PyPI takes several gigabytes.
OTHERS := oldest newest
PYTHON_oldest := 3.10
PYTHON_newest := 3.13
NO_TORCH := --excludes tests/versions/left-out.txt

.PHONY: demo test quick slurm gpu versions pins lint bench bench-search soak

demo: $(VENV)/.installed
	mkdir -p .demo/home
	cd .demo && export GUILD_HOME=$$PWD/home \
	  && guild run raytune:train -y -m 8 -Fo publish=report \
	  && search=$$(guild select -Fo raytune:train+raytune | cut -c1-8) \
	  && guild compare --table --min val/loss -Ft search-$$search

# The two workers take turns with Ray; see tests/scripts/site.
test: $(VENV)/.installed-dev
	pytest -n 2 --dist loadscope --no-loadscope-reorder $(ARGS)

quick: $(VENV)/.installed-dev
	pytest tests/unit $(ARGS)

slurm: $(VENV)/.installed-dev
	pytest tests/slurm $(ARGS)

gpu: $(VENV)/.installed-dev
	pytest tests/gpu $(ARGS)

versions: $(OTHERS:%=$(VENV)/%/.installed)
	$(MAKE) --jobs 2 --output-sync --keep-going $(OTHERS:%=test-%)

test-%: $(VENV)/%/.installed
	$(VENV)/$*/bin/pytest -q -p no:cacheprovider $(or $(ARGS),tests/unit tests/versions)

# It keeps the pins that it finds, and adds those that are missing.
pins: $(OTHERS:%=pins-%)

pins-%: | $(VENV)/bin/uv
	uv pip compile --quiet --no-annotate --custom-compile-command 'make pins' $(NO_TORCH) \
	  --python-version $(PYTHON_$*) --extra quick --output-file constraints-$*.txt pyproject.toml

lint: $(VENV)/.installed-dev
	ruff check
	ruff format --check
	mypy
	lint-imports

bench: $(VENV)/.installed-dev
	python benchmarks/bench.py $(ARGS)

# The peers' own lists of requirements would replace packages that Guild needs.
bench-search: $(VENV)/.installed-dev
	pip install --quiet --no-deps syne-tune==0.16.0 flaml==2.8.0 neural-pipeline-search==0.17.0 \
	  botorch==0.12.0 gpytorch==1.13 linear_operator==0.5.3 ifbo==0.4.1
	pip install --quiet --constraint constraints.txt dill statsmodels \
	  jaxtyping more-itertools multipledispatch 'portalocker<3' pyro-ppl seaborn submitit
	python benchmarks/search/run.py $(if $(DATA),"$(DATA)") $(ARGS)

soak: $(VENV)/.installed-dev
	python tests/soak.py $(ARGS)

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

# Not an editable install: Guild hides the modules of any folder on the path that has a guild.yml.
$(VENV)/.installed: pyproject.toml constraints.txt $(SOURCES) | $(VENV)/bin/pip
	rm -rf build
	pip install --quiet --constraint constraints.txt .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt $(SOURCES) | $(VENV)/bin/pip
	rm -rf build
	pip install --quiet --constraint constraints.txt '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/bin/uv: | $(VENV)/bin/pip
	pip install --quiet --constraint constraints.txt uv

# pyenv's python3.13 runs only while PYENV_VERSION names it. Any other ignores that variable.
$(VENV)/%/.installed: pyproject.toml constraints-%.txt $(SOURCES) | $(VENV)/bin/uv
	@version=$(PYTHON_$*); \
	python=$$(PYENV_VERSION=$$version python$$version -c 'import sys; print(sys.executable)' 2>/dev/null) \
	  || { echo "Python $$version is missing. Put python$$version on PATH, or run: pyenv install $$version" >&2; exit 1; }; \
	uv venv --quiet --clear --python "$$python" $(@D)
	rm -rf build
	uv pip install --quiet --python $(@D) --constraint constraints-$*.txt $(NO_TORCH) '.[quick]'
	touch $@
