PYTHON ?= python3
BIN := .venv/bin
DEMO := .venv-demo/bin

.PHONY: demo ui test quick lint format bench lock clean

demo: .venv-demo/ready  ## Run the flights DAG in Airflow and refresh a mart, with no server and no Java
	$(DEMO)/python scripts/demo.py

ui: .venv/ready  ## Start Airflow on loopback with the example DAGs
	$(BIN)/python scripts/ui.py

test: .venv/ready .tools/ready  ## Every test, against real servers
	$(BIN)/pytest -q --durations=15

quick: .venv/ready  ## The tests that start no server and no JVM
	$(BIN)/pytest -q -m "not spark and not servers and not slow"

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/ready .tools/ready  ## Measure, and rewrite the tables in docs/benchmarks.md
	$(BIN)/python -m benchmarks

lock: .venv/ready  ## After changing the dependencies in pyproject.toml
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

clean:
	rm -rf .venv .venv-demo .tools .demo .bench

.venv/ready: pyproject.toml requirements.lock
	PYTHON=$(PYTHON) scripts/install_package.sh .venv -e ".[all]" --group dev
	touch $@

.venv-demo/ready: pyproject.toml requirements.lock
	PYTHON=$(PYTHON) scripts/install_package.sh .venv-demo -e ".[demo]"
	touch $@

.tools/ready: scripts/install_tools.sh
	scripts/install_tools.sh
	touch $@
