{#
  The tests that dbt owns, as rules, so that the gate can tell which rows fail. dbt itself runs its originals.
  `select` gives the originals' column names, which a `fail_calc` may use.

  Where an original lets a user's `--` comment swallow the rest of a line and still gives a verdict, its twin does too.
#}

{% macro rule_dbt_not_null(model, column_name) %}
  {{ return({'expects': dq.worded(column_name) ~ ' to have a value', 'fails': dq.ended(column_name ~ ' is null')}) }}
{% endmacro %}


{% macro rule_dbt_unique(model, column_name) %}
  {% set column_name = dq.ended(column_name) %}
  {{ return({
    'expects': 'each ' ~ dq.worded(column_name) ~ ' to appear once in the table',
    'key': [column_name],
    'among': column_name ~ ' is not null',
    'per': [column_name],
    'select': column_name ~ ' as unique_field, count(*) as n_records',
  }) }}
{% endmacro %}


{% macro rule_dbt_accepted_values(model, column_name, values, quote=true) %}
  {% set column_name = dq.ended(column_name) %}
  {{ return({
    'expects': dq.worded(column_name) ~ ' to be one of ' ~ dq.value_words(values, quote),
    'fails': '(' ~ column_name ~ ') not in ' ~ dq.value_list(values, quote),
    'per': [column_name],
    'select': column_name ~ ' as value_field, count(*) as n_records',
  }) }}
{% endmacro %}


{% macro rule_dbt_relationships(model, column_name, to, field) %}
  {% set column_name = dq.ended(column_name) %}
  {% set field = dq.ended(field) %}
  {{ return({
    'expects': 'each ' ~ dq.worded(column_name) ~ ' to be found in ' ~ dq.worded(field)
      ~ ' of ' ~ dq.worded(to | string) | replace('"', '') | replace('`', ''),
    'child': column_name,
    'parent': field,
    'parents': 'select ' ~ field ~ ' as dq_parent from ' ~ dq.ended(to),
    'among': column_name ~ ' is not null',
    'select': column_name ~ ' as from_field',
  }) }}
{% endmacro %}


{# A source's own `freshness:`. The gate puts `error_after` into the test's `error_if`. #}
{% macro rule_dbt_source_freshness(model, newest, seconds, words) %}
  {% set query %}
    select newest, age
    from (select newest, {{ dq.clock() }} - {{ dq.seconds('newest') }} as age from (select ({{ newest }}) as newest) dq_newest) dq_age
    where age is null or age > {{ seconds }}
  {% endset %}
  {{ return({
    'expects': words,
    'query': query,
    'freshness': true,
    'found': "coalesce('it is ' || round(max(age) / 3600, 1) || ' hours old', 'found no time')",
  }) }}
{% endmacro %}


{# As in dbt, values get quotes and no escaping, and share one line. #}
{% macro value_list(values, quote) -%}
  {%- if values is not iterable or values is string -%}
    {{ exceptions.raise_compiler_error('`values` must be a list.') }}
  {%- endif -%}
  {%- set listed -%}
    {% for value in values %}{{ "'" ~ value ~ "'" if quote else value }}{{ ', ' if not loop.last }}{% endfor %}
  {%- endset -%}
  ({{ dq.ended(listed) }})
{%- endmacro %}


{% macro value_words(values, quote) %}
  {% set listed = values | join(', ') %}
  {{ return((listed if quote else dq.worded(listed)) | truncate(200)) }}
{% endmacro %}
