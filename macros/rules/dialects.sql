{# The few expressions that differ between warehouses. #}

{# The time of the run, in seconds since 1970. The gate supplies its own at each call. #}
{% macro clock() %}
  {{ return(run_started_at.timestamp()) }}
{% endmacro %}


{# A date or a time as seconds since 1970. A naive time is UTC, whatever the session's zone. #}
{% macro seconds(value) %}{{ return(adapter.dispatch('seconds', 'dq')(value)) }}{% endmacro %}

{% macro default__seconds(value) -%}
  (case
    when typeof({{ value }}) in ('VARCHAR', 'TIMESTAMP WITH TIME ZONE') then epoch_us(cast({{ value }} as timestamptz))
    else epoch_us(cast({{ value }} as timestamp))
  end / 1e6)
{%- endmacro %}


{# False, not an error, for a type that has no NaN. #}
{% macro is_nan(value) %}{{ return(adapter.dispatch('is_nan', 'dq')(value)) }}{% endmacro %}

{% macro default__is_nan(value) -%}
  (typeof({{ value }}) in ('FLOAT', 'DOUBLE') and isnan(try_cast({{ value }} as double)))
{%- endmacro %}


{% macro full_match(value, pattern) %}{{ return(adapter.dispatch('full_match', 'dq')(value, pattern)) }}{% endmacro %}

{% macro default__full_match(value, pattern) -%}
  regexp_full_match(cast({{ value }} as varchar), '{{ pattern | replace("'", "''") }}')
{%- endmacro %}


{% macro as_text(value) %}{{ return(adapter.dispatch('as_text', 'dq')(value)) }}{% endmacro %}

{% macro default__as_text(value) -%} cast({{ value }} as varchar) {%- endmacro %}


{# A date, or a timestamp at midnight, as a date. Null for anything else. #}
{% macro as_day(value) %}{{ return(adapter.dispatch('as_day', 'dq')(value)) }}{% endmacro %}

{% macro default__as_day(value) -%}
  case
    when (typeof({{ value }}) = 'DATE' or typeof({{ value }}) like 'TIMESTAMP%')
      and try_cast({{ value }} as timestamp) = try_cast({{ value }} as date) then try_cast({{ value }} as date)
  end
{%- endmacro %}


{# In a select list: one row for each day strictly between two dates. #}
{% macro days_between(low, high) %}{{ return(adapter.dispatch('days_between', 'dq')(low, high)) }}{% endmacro %}

{% macro default__days_between(low, high) -%}
  unnest(generate_series({{ low }} + 1, {{ high }} - 1, interval 1 day))
{%- endmacro %}
