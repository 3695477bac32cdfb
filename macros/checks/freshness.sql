{# The newest value is too old, or there is none. Values over a day ahead are typos or placeholders, and don't count. #}
{% macro rule_freshness(model, column=none, max_lag_hours=none, column_name=none) %}
  {% set column = dq.sql_argument('freshness', 'column', column or column_name) %}
  {% set hours = dq.number_argument('freshness', 'max_lag_hours', max_lag_hours) %}
  {% set query %}
    select max(dq_time) as newest, round(cast(min(dq_age) / 3600 as decimal(18, 6)), 1) as hours_old
    from (select {{ column }} as dq_time, {{ dq.clock() }} - {{ dq.seconds(column) }} as dq_age from {{ model }}) dq_ages
    where dq_age >= -86400
    having coalesce(min(dq_age) > {{ hours * 3600 }}, true)
  {% endset %}
  {{ return({
    'expects': 'the newest ' ~ dq.worded(column) ~ ' to be at most ' ~ '%g' | format(hours) ~ ' hours old',
    'query': query,
    'freshness': true,
    'found': "coalesce('it is ' || max(hours_old) || ' hours old', 'found no time that is not null or in the future')",
  }) }}
{% endmacro %}


{% test freshness(model) %}
  {{ dq.failures(model, dq.rule_freshness(model, **kwargs)) if execute }}
{% endtest %}
