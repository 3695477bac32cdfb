{#
  The `dq` schema, defined once for both writers: `dq.record` and the gate. docs/history.md explains the columns.
  A change here needs a new version. The gate migrates an older history by adding the tables and columns that it lacks.
#}
{% macro history_version() %}{{ return(2) }}{% endmacro %}


{% macro history_tables() %}
  {{ return({
    'format': {'version': 'bigint'},
    'runs': {
      'run_id': 'text', 'layer': 'text', 'command': 'text', 'table_name': 'text', 'owner': 'text', 'status': 'text',
      'run_at': 'time', 'recorded_at': 'time', 'batch_id': 'text', 'fingerprint': 'text', 'arrived': 'bigint',
      'loaded': 'bigint', 'quarantined': 'bigint', 'volume_low': 'bigint', 'volume_high': 'bigint', 'spellings': 'text',
      'export_uri': 'text', 'exported_at': 'time', 'batch_number': 'bigint', 'load_mode': 'text', 'text_digests': 'text',
      'files': 'text', 'deleted': 'bigint', 'displaced': 'bigint', 'displaced_table': 'text', 'undo_days': 'float',
      'old_columns': 'text', 'undone_by': 'text', 'note': 'text', 'loader': 'text',
    },
    'check_results': {
      'run_id': 'text', 'layer': 'text', 'table_name': 'text', 'check_id': 'text', 'check_name': 'text', 'test': 'text',
      'column_names': 'text', 'severity': 'text', 'status': 'text', 'failures': 'bigint', 'failing_rows': 'bigint',
      'owner': 'text', 'expected': 'text', 'found': 'text', 'sample': 'text', 'run_at': 'time', 'via': 'text',
    },
    'rejected_rows': {
      'reject_id': 'text', 'run_id': 'text', 'table_name': 'text', 'batch_id': 'text', 'place': 'text',
      'raw_values': 'text', 'malformed_line': 'text', 'reject_reason': 'text', 'owner': 'text', 'rejected_at': 'time',
      'status': 'text', 'closed_at': 'time', 'closed_by': 'text', 'note': 'text', 'row_key': 'text', 'row_version': 'text',
      'row_group': 'text', 'repeated_by': 'text',
    },
    'removals': {'run_id': 'text', 'table_name': 'text', 'batch_number': 'bigint', 'row_key': 'text', 'row_version': 'text'},
  }) }}
{% endmacro %}


{# The statements that create the schema, given its name as SQL. Running them twice is harmless. #}
{% macro history_ddl(schema) %}
  {% set types = dq.history_types() %}
  {% set statements = ['create schema if not exists ' ~ schema] %}
  {% for table, columns in dq.history_tables().items() %}
    {% set statement -%}
      create table if not exists {{ schema }}.{{ table }} (
        {%- for column, type in columns.items() %}{{ column }} {{ types[type] }}{{ ', ' if not loop.last }}{% endfor -%}
      )
    {%- endset %}
    {% do statements.append(statement) %}
  {% endfor %}
  {# DuckDB looks in the view's own schema, so its views survive a renamed file. #}
  {% for view, query in dq.history_views('' if target.type == 'duckdb' else schema ~ '.').items() %}
    {% do statements.append('create or replace view ' ~ schema ~ '.' ~ view ~ ' as ' ~ query) %}
  {% endfor %}
  {% do statements.append('insert into ' ~ schema ~ '.format select ' ~ dq.history_version()
    ~ ' where not exists (select 1 from ' ~ schema ~ '.format)') %}
  {{ return(statements) }}
{% endmacro %}
