# make report   a report for each example, in out/. For your own config: make report CONFIG=path [OUT=dir] [ARGS=...]
# make gate     the same, then fail if a verdict did
# make test     lint, types, imports and tests. ARGS go to pytest
# make bench    compare speed with other tools. make simulate: check the statistics by simulation
# Each target installs what it needs: Python packages into .venv, and system packages where they are missing.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
SYSTEM ?= $(PYTHON) scripts/system_packages.py

PY := $(VENV)/bin/python
PIP := $(PY) -m pip install --quiet --disable-pip-version-check --no-deps
ROCREPORT ?= $(PY) -m rocreport
RUNTIME := $(VENV)/.runtime
DEV := $(VENV)/.dev

unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --no-print-directory --no-builtin-rules
.PHONY: report gate test lint bench simulate examples picture messages pins dist clean FORCE
.DEFAULT_GOAL := report

# Set-up

$(RUNTIME): requirements/runtime.txt pyproject.toml
	@$(SYSTEM) venv
	@echo "Installing rocreport and its pinned libraries into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) -r requirements/runtime.txt -e .
	@touch $@

$(DEV): requirements/dev.txt $(RUNTIME)
	@echo "Installing the pinned test tools into $(VENV)"
	@$(PIP) --no-compile -r requirements/dev.txt
	@touch $@

# Reports

ifeq ($(value CONFIG),)

ifneq ($(value OUT),)
$(error OUT names the directory of one report, so give CONFIG too)
endif

EXAMPLES := $(patsubst configs/%/config.yaml,%,$(wildcard configs/*/config.yaml))
.PHONY: $(EXAMPLES:%=report-%) $(EXAMPLES:%=gate-%)

report: $(EXAMPLES:%=report-%)
	@$(MAKE) --silent out/index.html
	@echo "The index of the examples is out/index.html"

# The examples' dates are fixed, so none is overdue.
out/index.html: $(EXAMPLES:%=out/%/manifest.json)
	@$(ROCREPORT) index $(EXAMPLES:%=out/%) --out out --exit-zero --max-age-days 36500 > /dev/null

gate: $(EXAMPLES:%=gate-%)

$(EXAMPLES:%=report-%): report-%: | $(RUNTIME)
	@$(MAKE) --silent report CONFIG=configs/$*/config.yaml

$(EXAMPLES:%=gate-%): gate-%: report
	@$(ROCREPORT) check out/$*

else

# A path may hold spaces or brackets, so it reaches the shell in quotes and never passes through make's word lists.
quote = '$(subst ','\'',$(1))'
unexport CONFIG OUT
config := $(call quote,$(value CONFIG))
name = $(shell path=$(config); name=$$(basename -- "$${path%.*}"); \
	if [ "$$name" = config ]; then name=$$(basename -- "$$(CDPATH= cd -- "$$(dirname -- "$$path")" && pwd)"); fi; echo "$$name")
output_directory := $(if $(value OUT),$(value OUT),out/$(name))
out := $(call quote,$(output_directory))

# The stamp says that this config, with these arguments, wrote the files that the directory now holds.
key := $(BUILD)/$(firstword $(shell printf %s $(out) | cksum))
describe = { printf '%s\n' $(config) $(call quote,$(ARGS)); cksum < $(out)/manifest.json; ls -- $(out); } 2>/dev/null
changed := $(shell $(describe) | cmp -s - $(key).stamp || echo FORCE)

report: $(key).stamp

gate: report
	@$(ROCREPORT) check -- $(out)

# The depfile's first line names the output files. The stamp takes their place.
$(key).stamp: $(changed) $(shell find pipeline -name '*.py' -o -name '*.po') | $(RUNTIME)
	@$(SYSTEM) report
	@rm -f $@
	@$(ROCREPORT) run --out $(out) --exit-zero --depfile $(key).rules $(ARGS) -- $(config)
	@{ echo '$@: \'; tail -n +2 $(key).rules; } > $(key).d
	@$(describe) > $@

-include $(key).d

endif

# Development

lint: $(DEV)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo

test: lint
	@$(SYSTEM) report test
	$(PY) -m pytest -n auto $(ARGS)

bench: $(DEV)
	@$(SYSTEM) report
	PATH="$$(cd $(VENV)/bin && pwd):$$PATH" $(PY) -m benchmarks $(ARGS)

simulate: $(DEV)
	$(PY) -m benchmarks.simulations $(ARGS)

examples: $(RUNTIME)
	$(PY) scripts/make_examples.py

picture: $(RUNTIME)
	@$(SYSTEM) report picture
	$(ROCREPORT) run configs/card-fraud/config.yaml --out $(BUILD)/picture --as-of 2024-07-15 --format pdf --exit-zero
	$(PY) docs/picture.py $(BUILD)/picture/report.pdf docs/report.png

messages: $(RUNTIME)
	$(PY) scripts/update_translations.py

COMPILE := $(PY) -m uv pip compile pyproject.toml --quiet --universal --python-version 3.15 --no-annotate --no-header
pins: $(DEV)
	$(COMPILE) --all-extras --group dev -o requirements/dev.txt $(ARGS)
	$(COMPILE) --extra excel -c requirements/dev.txt -o requirements/runtime.txt

# The wheel is built from the sdist, which leaves out whatever git ignores.
dist: $(DEV)
	$(PY) -m uv build

clean:
	rm -rf $(BUILD) dist
