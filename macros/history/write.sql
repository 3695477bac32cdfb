{# How dbt writes to the history. #}

{# DuckDB needs the catalog, in case the file is named dq too. Postgres refuses it in `create schema`. #}
{% macro history_schema() %}
  {{ return(api.Relation.create(target.database if target.type == 'duckdb' else none, 'dq') | string) }}
{% endmacro %}


{# Runs the statements in one transaction, where there is such a thing, after creating the history if there is none. #}
{% macro write_history(statements) %}
  {% set schema = dq.history_schema() %}
  {% set exists = adapter.get_relation(target.get('database'), 'dq', 'format') %}
  {% set version = run_query('select max(version) from ' ~ schema ~ '.format')[0][0] if exists else none %}
  {% if version and version > dq.history_version() %}
    {% do log('dq: the history has format ' ~ version ~ ', newer than this package knows, and was left as it is. '
      ~ 'Upgrade dq-gate, then run `dq init` or `dbt deps`.', info=true) %}
    {{ return(false) }}
  {% endif %}
  {% set ddl = [] if version else dq.history_ddl(schema) %}
  {# Postgres refuses even `create schema if not exists` to a role that was only given the schema. #}
  {% set given = ddl and target.type == 'postgres' and adapter.check_schema_exists(target.database, 'dq') %}
  {% for text in (ddl[1:] if given else ddl) + statements %}
    {% call statement('dq_history', auto_begin=true) %}{{ text }}{% endcall %}
  {% endfor %}
  {% do adapter.commit() %}
  {{ return(true) }}
{% endmacro %}


{# It names only the columns that the rows have, all of which are in every format. #}
{% macro history_insert(table, rows) -%}
  {%- set given, columns = {}, {} -%}
  {%- for row in rows %}{% do given.update(row) %}{% endfor -%}
  {%- for column, type in dq.history_tables()[table].items() if column in given %}{% do columns.update({column: type}) %}{% endfor -%}
  {%- set literals = {none: 'null'} -%}
  insert into {{ dq.history_schema() }}.{{ table }} ({{ columns | join(', ') }}) values
  {%- for row in rows %}
    ({% for column, type in columns.items() -%}
      {%- set value = row.get(column) -%}
      {#- Most values repeat, and a macro call is the slow part. -#}
      {%- if value not in literals -%}
        {%- do literals.update({value: dq.time_literal(value) if type == 'time' else value | int if type == 'bigint' else dq.literal(value)}) -%}
      {%- endif -%}
      {{ literals[value] }}{{ ', ' if not loop.last }}
    {%- endfor %}){{ ',' if not loop.last }}
  {%- endfor %}
{%- endmacro %}
