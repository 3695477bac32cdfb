name: dq
version: "0.2.0"
profile: dq_shop
require-dbt-version: ">=1.10.8"

flags:
  send_anonymous_usage_stats: false

# The shop example exists only under its own profile: a project that installs this one gets the macros alone.
model-paths: ["{{ 'models' if target.profile_name == 'dq_shop' else 'no_example' }}"]
seed-paths: ["{{ 'seeds' if target.profile_name == 'dq_shop' else 'no_example' }}"]
test-paths: ["{{ 'tests/dbt' if target.profile_name == 'dq_shop' else 'no_example' }}"]

models:
  dq:
    # This also switches off the hook below, which dbt would otherwise run in every project that installs this one.
    +enabled: "{{ (target.profile_name == 'dq_shop') | as_bool }}"
    staging:
      +materialized: view
    marts:
      +materialized: table
      +post-hook: "{{ dq.audit() }}"

seeds:
  dq:
    +pre-hook: "{{ dq.begin() }}"
    +post-hook: "{{ dq.audit() }}"

on-run-end: "{{ dq.record(results) if target.profile_name == 'dq_shop' }}"
