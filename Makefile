PYTHON ?= python3
BIN := .venv/bin
export DO_NOT_TRACK := 1
# The tests of one batch's way through the gate that start dbt least.
QUICK := cases replay fingerprint sql_reader structure

.PHONY: demo lint quick test test-integrations bench lock

# $(call install,ENVIRONMENT,EXTRAS). pip fetches uv, which installs the rest in seconds.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1)/bin/python --editable '.$(2)'

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.gate: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,) --constraints requirements.lock
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,[dev]) --constraints requirements.lock
	@touch $@ .venv/.gate

# The schedulers pin many libraries of their own, so they get an environment apart, outside the lock.
.venv-integrations/.all: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-integrations
	$(call install,.venv-integrations,[dev]) --editable '.[dagster,airflow,spark,postgres]'
	@touch $@

demo: .venv/.gate
	@$(BIN)/python examples/shop/demo.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not runs_dbt' $(QUICK:%=tests/python/test_%.py)

test: lint
	$(BIN)/python examples/shop/demo.py --load-only
	$(BIN)/dbt build --quiet
	$(BIN)/dq dictionary --check
	$(BIN)/pytest -n 2 --dist loadfile

test-integrations: .venv-integrations/.all
	.venv-integrations/bin/mypy
	.venv-integrations/bin/pytest -n 2 --dist loadfile tests/integrations

bench: .venv/.dev
	$(BIN)/python -m compileall -q python_gate  # as an installed copy is
	$(BIN)/python benchmarks/race.py

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml
