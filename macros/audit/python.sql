{# dbt-duckdb writes a Python model's rows outside the transaction: to a staging table, or at first to the table itself. #}

{# Gives the new table the staging name, and its own name back inside the transaction. #}
{% macro uncommit_first_build() %}
  {% set staging = make_intermediate_relation(this) %}
  {# DuckDB renames no table that has an index. #}
  {% do drop_indexes_on_relation(this) %}
  {% call statement('dq_uncommit', auto_begin=true) %}
    commit;
    begin;
    alter table {{ this }} rename to {{ staging.include(database=false, schema=false) }};
    commit;
    begin;
    alter table {{ staging }} rename to {{ this.include(database=false, schema=false) }}
  {% endcall %}
  {% do create_indexes(this) %}
{% endmacro %}


{% macro drop_python_staging() %}
  {% do run_query('rollback') %}
  {% set staged %}
    select table_schema, table_name from information_schema.tables
    where table_catalog = {{ dq.literal(this.database) }} and table_schema in ({{ dq.literal(this.schema) }}, current_schema())
      and starts_with(table_name, {{ dq.literal(this.identifier ~ '__dbt_tmp') }})
  {% endset %}
  {% for row in run_query(staged) %}
    {% do run_query('drop table ' ~ api.Relation.create(this.database, row[0], row[1])) %}
  {% endfor %}
  {# dbt still has to find a transaction to roll back. #}
  {% do run_query('begin') %}
{% endmacro %}
