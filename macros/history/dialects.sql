{# The history's expressions that differ between warehouses. #}

{% macro literal(text) %}{{ return(adapter.dispatch('literal', 'dq')(text)) }}{% endmacro %}

{% macro default__literal(text) -%} '{{ text | replace("'", "''") }}' {%- endmacro %}


{% macro time_literal(time) %}{{ return(adapter.dispatch('time_literal', 'dq')(time)) }}{% endmacro %}

{% macro default__time_literal(time) -%} timestamptz '{{ time.isoformat(' ') }}' {%- endmacro %}


{% macro utc_day(time) %}{{ return(adapter.dispatch('utc_day', 'dq')(time)) }}{% endmacro %}

{% macro default__utc_day(time) -%} cast({{ time }} at time zone 'UTC' as date) {%- endmacro %}
