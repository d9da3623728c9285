BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.run
	$(BIN)/rpomdp compare stickiness-three --horizon 5 --exact

test: .venv/.dev
	$(BIN)/python -m pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build -q

# Bytecode is compiled first, as pip does when it installs. MODELS is a folder of public benchmark files.
bench: export RPOMDP_COMPILE = always
bench: .venv/.dev
	$(BIN)/python -m compileall -q posg reductions solvers theory_checks rpomdp
	$(BIN)/python benchmarks/warm_up.py
	$(BIN)/python benchmarks/reachability.py $(MODELS)
	$(BIN)/python benchmarks/planning.py $(MODELS)
	$(BIN)/python benchmarks/large_models.py
	$(BIN)/python benchmarks/first_run.py --install
	$(BIN)/python benchmarks/cores.py
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/verbs.py
	$(BIN)/python benchmarks/semantics.py
	$(BIN)/python benchmarks/long_horizons.py
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/tree.py
	$(BIN)/python benchmarks/balls.py
	$(BIN)/python benchmarks/sticky.py
	$(BIN)/python benchmarks/sight.py
	$(BIN)/python benchmarks/stationary.py
	$(BIN)/python benchmarks/restated.py

$(BIN)/python:
	python3 -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/.run
