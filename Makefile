PYTHON ?= python3
BIN := .venv/bin
export DO_NOT_TRACK := 1
# The tests of one batch's way through the gate that start dbt least.
QUICK := cases replay fingerprint sql_reader structure
# The tests of what the gate and the macros assume about dbt. They run on dbt-core 1.12 too.
DBT_FACING := audit record same_verdict
# These run on Postgres too.
ON_POSTGRES := cases same_verdict undo together screen
# Each file runs whole on one core. These start first, so that no core is left alone with one at the end.
SLOW := project interruptions profile init_models gate accounting compiled init same_verdict_random_comments shop
SLOW_INTEGRATIONS := spark_gate airflow adapters dagster

.PHONY: environments demo compiled lint lint-extras quick test test-dbt-1.12 test-shared test-integrations bench lock

# $(call install,ENVIRONMENT,EXTRAS). pip fetches uv, which installs the rest in seconds.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1)/bin/python --editable '.$(2)'

# $(call slow_first,FOLDER,NAMES)
slow_first = -n 2 --dist loadfile --no-loadscope-reorder $(2:%=$(1)/test_%.py) \
	$(filter-out $(2:%=$(1)/test_%.py),$(wildcard $(1)/test_*.py))

# $(call check_python,PROGRAM). The range is that of `requires-python`, whose upper end uv doesn't enforce.
check_python = $(1) -c 'import sys; version = sys.version_info[:2]; (3, 10) <= version <= (3, 13) or sys.exit( \
	"$(1) is Python %d.%d. DQ Gate needs 3.10 to 3.13, as dbt 1.11 does not start on 3.14.\n" % version + \
	"Delete .venv if there is one, and name another Python: make $(MAKECMDGOALS) PYTHON=python3.13")'

$(BIN)/uv:
	@$(call check_python,$(PYTHON))
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.gate: pyproject.toml requirements.lock | $(BIN)/uv
	@$(call check_python,$(BIN)/python)
	$(call install,.venv,) --constraints requirements.lock
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	@$(call check_python,$(BIN)/python)
	$(call install,.venv,[dev]) --constraints requirements.lock
	@touch $@ .venv/.gate

# The schedulers pin many libraries of their own, so they get an environment apart, outside the lock.
.venv-integrations/.all: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-integrations
	$(call install,.venv-integrations,[dev]) --editable '.[dagster,airflow,spark,postgres]'
	@touch $@

# DuckDB 2's extensions come only as downloads. For this version, wheels hold its signed builds.
LAKE := $(addsuffix ==1.5.5,duckdb duckdb-extension-ducklake duckdb-extension-sqlite-scanner duckdb-extension-postgres-scanner)
.venv-shared/.all: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-shared
	$(call install,.venv-shared,[dev]) --editable '.[dlt,postgres]' $(LAKE)
	@touch $@

environments: .venv/.dev .venv-shared/.all .venv-integrations/.all

# As an installed copy is. The tests start hundreds of processes, which may not be allowed to write bytecode.
compiled: | $(BIN)/uv
	@$(BIN)/python -m compileall -q python_gate

demo: .venv/.gate
	@$(BIN)/python examples/shop/demo.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not runs_dbt' $(QUICK:%=tests/python/test_%.py)

test: lint compiled
	$(BIN)/python examples/shop/demo.py --load-only
	$(BIN)/dbt build --quiet
	$(BIN)/dq dictionary --check
	@$(BIN)/pytest $(call slow_first,tests/python,$(SLOW))

# The environment is made anew, to get the newest 1.12. The first install is the line that the docs give to users.
test-dbt-1.12: export VIRTUAL_ENV := $(CURDIR)/.venv-dbt-1.12
test-dbt-1.12: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-dbt-1.12
	$(BIN)/uv pip install "$(CURDIR)" --overrides "$(CURDIR)/overrides-dbt-1.12.txt" --quiet
	$(BIN)/uv pip install '.[dev]' --overrides overrides-dbt-1.12.txt --quiet --compile-bytecode
	$(BIN)/uv pip freeze | grep '^dbt-core==1\.12\.'
	.venv-dbt-1.12/bin/pytest -n 2 --dist loadfile $(DBT_FACING:%=tests/python/test_%.py)

test-shared: .venv-shared/.all compiled
	DQ_TEST_DESTINATION=postgres DQ_TEST_EXAMPLES=2 .venv-shared/bin/pytest -n 2 --dist loadfile tests/shared $(ON_POSTGRES:%=tests/python/test_%.py)
	DQ_TEST_DESTINATION=ducklake-sqlite DQ_TEST_CASES=main_job,loading .venv-shared/bin/pytest -n 2 tests/python/test_cases.py

# With the schedulers, Spark and psycopg installed, mypy checks the calls to them too.
lint-extras: .venv-integrations/.all
	.venv-integrations/bin/mypy

test-integrations: .venv-integrations/.all compiled
	@.venv-integrations/bin/pytest $(call slow_first,tests/integrations,$(SLOW_INTEGRATIONS))

bench: .venv/.dev compiled
	$(BIN)/python benchmarks/race.py

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml
