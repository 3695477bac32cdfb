{# The history's expressions that differ between warehouses. #}

{% macro history_types() %}{{ return(adapter.dispatch('history_types', 'dq')()) }}{% endmacro %}

{% macro default__history_types() %}
  {{ return({'text': 'varchar', 'time': 'timestamptz', 'bigint': 'bigint', 'float': 'float8'}) }}
{% endmacro %}

{% macro spark__history_types() %}
  {{ return({'text': 'string', 'time': 'timestamp_ltz', 'bigint': 'bigint', 'float': 'double'}) }}
{% endmacro %}


{% macro time_literal(time) -%} {{ dq.history_types().time }} '{{ time.isoformat(' ') }}' {%- endmacro %}


{% macro utc_day(time) %}{{ return(adapter.dispatch('utc_day', 'dq')(time)) }}{% endmacro %}

{% macro default__utc_day(time) -%} cast({{ time }} at time zone 'UTC' as date) {%- endmacro %}

{% macro spark__utc_day(time) -%} date_from_unix_date(cast(floor(unix_seconds({{ time }}) / 86400) as int)) {%- endmacro %}
