{#
  The few expressions that differ between warehouses; the default is DuckDB's. No rule knows its columns' types, and
  Postgres and Spark refuse a cast that a type lacks even in a branch that is never taken: so theirs go through text.
#}

{# The time of the run, or of the backfill, in seconds since 1970. The gate supplies its own at each call. #}
{% macro clock() %}
  {% set as_of = var('dq_as_of', none) %}
  {{ return((modules.datetime.datetime.fromisoformat(as_of | string) if as_of else run_started_at).timestamp()) }}
{% endmacro %}


{# A date or a time as seconds since 1970. A naive time is UTC, whatever the session's zone. #}
{% macro seconds(value) %}
  {% set has_zone = dq.full_match(value, '.*:[0-9.]+ *[-+A-Za-z].*') %}
  {{ return(adapter.dispatch('seconds', 'dq')(value, has_zone)) }}
{% endmacro %}

{% macro default__seconds(value, has_zone) -%}
  (case
    when typeof({{ value }}) = 'TIMESTAMP WITH TIME ZONE' or (typeof({{ value }}) = 'VARCHAR' and {{ has_zone }})
      then epoch_us(cast({{ value }} as timestamptz))
    else epoch_us(cast({{ value }} as timestamp))
  end / 1e6)
{%- endmacro %}

{% macro postgres__seconds(value, has_zone) -%}
  (case
    when {{ dq.postgres_type_in(value, ['timestamptz']) }} or ({{ dq.postgres_type_in(value, ['text', 'varchar', 'bpchar']) }} and {{ has_zone }})
      then extract(epoch from cast({{ value }} as timestamptz))
    else extract(epoch from cast({{ value }} as timestamp))
  end)
{%- endmacro %}

{# Not `timestampdiff`, which passes through the session's zone. #}
{% macro spark__seconds(value, has_zone) -%}
  (case
    when typeof({{ value }}) = 'timestamp' or (typeof({{ value }}) like 'string%' and {{ has_zone }})
      then unix_micros(cast({{ value }} as timestamp_ltz)) / 1e6
    else cast(cast({{ value }} as timestamp_ntz) - timestamp_ntz '1970-01-01 00:00:00' as decimal(18, 6))
  end)
{%- endmacro %}


{# False, not an error, for a type that has no NaN. #}
{% macro is_nan(value) %}{{ return(adapter.dispatch('is_nan', 'dq')(value)) }}{% endmacro %}

{% macro default__is_nan(value) -%}
  (typeof({{ value }}) in ('FLOAT', 'DOUBLE') and isnan(try_cast({{ value }} as double)))
{%- endmacro %}

{% macro postgres__is_nan(value) -%}
  ({{ dq.postgres_type_in(value, ['float4', 'float8', 'numeric']) }} and {{ dq.as_text(value) }} = 'NaN')
{%- endmacro %}

{# The hash spares printing every number. #}
{% macro spark__is_nan(value) -%}
  (typeof({{ value }}) in ('float', 'double') and hash({{ value }}) in (hash(float('NaN')), hash(double('NaN')))
    and {{ dq.as_text(value) }} = 'NaN')
{%- endmacro %}


{# The pattern is never rewritten. Flags around it bring each engine close to DuckDB's: see docs/destinations.md. #}
{% macro full_match(value, pattern) %}{{ return(adapter.dispatch('full_match', 'dq')(value, pattern)) }}{% endmacro %}

{% macro default__full_match(value, pattern) -%}
  regexp_full_match(cast({{ value }} as varchar), {{ dq.literal(pattern) }})
{%- endmacro %}

{# Flags must come first. `p` keeps a dot from matching a line break, and "C" keeps \w and \d to ASCII. #}
{% macro postgres__full_match(value, pattern) -%}
  {%- set flags, rest = modules.re.match('(?s)(?:\\(\\?([a-z]+)\\))?(.*)', pattern).groups('') -%}
  ({{ dq.as_text(value) }} collate "C" ~ {{ dq.literal('(?p' ~ flags ~ ')\\A(?:' ~ rest ~ ')\\Z') }})
{%- endmacro %}

{# `d` makes \n the only line break, and `u` lets (?i) fold more than ASCII. #}
{% macro spark__full_match(value, pattern) -%}
  regexp_like({{ dq.as_text(value) }}, {{ dq.literal('(?du)\\A(?:' ~ pattern ~ ')\\z') }})
{%- endmacro %}


{% macro as_text(value) %}{{ return(adapter.dispatch('as_text', 'dq')(value)) }}{% endmacro %}

{% macro default__as_text(value) -%} cast({{ value }} as varchar) {%- endmacro %}

{% macro spark__as_text(value) -%} cast({{ value }} as string) {%- endmacro %}


{# A date, or a timestamp at midnight, as a date. Null for anything else. #}
{% macro as_day(value) %}{{ return(adapter.dispatch('as_day', 'dq')(value)) }}{% endmacro %}

{% macro default__as_day(value) -%}
  case
    when (typeof({{ value }}) = 'DATE' or typeof({{ value }}) like 'TIMESTAMP%')
      and try_cast({{ value }} as timestamp) = try_cast({{ value }} as date) then try_cast({{ value }} as date)
  end
{%- endmacro %}

{# Postgres has no `try_cast`, and only `case` promises an order. #}
{% macro postgres__as_day(value) -%}
  {%- set text = dq.as_text(value) -%}
  case
    when not {{ dq.postgres_type_in(value, ['date', 'timestamp', 'timestamptz']) }} then null
    when cast({{ text }} as timestamp) = cast({{ text }} as date) then cast({{ text }} as date)
  end
{%- endmacro %}

{% macro spark__as_day(value) -%}
  {%- set text = dq.as_text(value) -%}
  case
    when typeof({{ value }}) in ('date', 'timestamp', 'timestamp_ntz')
      and try_cast({{ text }} as timestamp_ntz) = cast(try_cast({{ text }} as date) as timestamp_ntz) then try_cast({{ text }} as date)
  end
{%- endmacro %}


{# In a select list: one row for each day strictly between two dates. #}
{% macro days_between(low, high) %}{{ return(adapter.dispatch('days_between', 'dq')(low, high)) }}{% endmacro %}

{% macro default__days_between(low, high) -%}
  unnest(generate_series({{ low }} + 1, {{ high }} - 1, interval 1 day))
{%- endmacro %}

{% macro postgres__days_between(low, high) -%} {{ low }} + generate_series(1, {{ high }} - {{ low }} - 1) {%- endmacro %}

{% macro spark__days_between(low, high) -%} explode(sequence({{ low }} + 1, {{ high }} - 1)) {%- endmacro %}


{% macro literal(text) %}{{ return(adapter.dispatch('literal', 'dq')(text)) }}{% endmacro %}

{% macro default__literal(text) -%} '{{ text | replace("'", "''") }}' {%- endmacro %}

{# Spark escapes with backslashes, and would substitute a variable for ${name} even between quotes. #}
{% macro spark__literal(text) -%}
  '{{ text | replace('\\', '\\\\') | replace("'", "\\'") | replace('${', '$\\{') }}'
{%- endmacro %}


{# The `coalesce` turns a domain into its base type. #}
{% macro postgres_type_in(value, types) -%}
  (pg_typeof(coalesce({{ value }}, null)) in ({% for type in types %}regtype '{{ type }}'{{ ', ' if not loop.last }}{% endfor %}))
{%- endmacro %}
