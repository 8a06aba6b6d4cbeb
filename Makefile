PYTHON ?= python3
DEVICE ?= auto
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/installed

.PHONY: install browsers demo test test-slurm bench docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

browsers:
	bash scripts/install-browsers

demo: $(INSTALLED)
	$(BIN)/respona demo

test: $(INSTALLED) browsers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --device $(DEVICE)

test-slurm: $(INSTALLED)
	RESPONA_TEST_SLURM=1 scripts/with-slurm $(BIN)/pytest tests/studies -k slurm

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

bench: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks --device $(DEVICE) $(ONLY)
