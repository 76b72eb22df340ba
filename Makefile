PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint starter

demo: $(VENV)/base
	$(VENV)/bin/postsift demo

test: $(VENV)/full
	$(VENV)/bin/python -m pytest

lint: $(VENV)/full
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# make starter CORPORA=DIR replaces spam_model/starter.model
starter: $(VENV)/full
	$(VENV)/bin/pip install --quiet --editable '.[starter]'
	$(VENV)/bin/python -m starter $(CORPORA)

$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/full: $(VENV)/base
	$(VENV)/bin/pip install --quiet --editable '.[train,dev]'
	@touch $@
