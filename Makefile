PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEVELOPING := .venv/developing
TASKS := aquarium bccd neu-det nwpu-vhr10 pothole uodd

.PHONY: demo test lint six-tasks prior bench
.NOTPARALLEL:

demo: $(INSTALLED)
	$(BIN)/fsodcg demo

test: lint
	$(BIN)/pytest

lint: $(DEVELOPING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

six-tasks: $(INSTALLED)
	for task in $(TASKS); do $(BIN)/fsodcg test --config configs/six_tasks/$$task.yaml $(OPTIONS) || exit; done
	$(BIN)/fsodcg table lightning_logs/six_tasks/results.csv

prior: $(INSTALLED)
	$(BIN)/fsodcg fit --config configs/prior.yaml
	$(BIN)/python -m fsodcg.meta.shipping lightning_logs/prior/best.ckpt

bench: $(DEVELOPING)
	$(BIN)/python benchmarks/solver.py $(OPTIONS)
	$(BIN)/python benchmarks/speed.py $(OPTIONS)

$(INSTALLED): setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

$(DEVELOPING): $(INSTALLED)
	$(BIN)/python -m pip install --editable ".[dev,export]"
	touch $@

include thesis.mk
