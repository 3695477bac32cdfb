{# The share of nulls is above the limit. #}
{% macro rule_null_rate(model, column_name=none, max_rate=none) %}
  {% set column_name = dq.sql_argument('null_rate', 'column_name', column_name) %}
  {% set rate = dq.number_argument('null_rate', 'max_rate', max_rate, 0, 1) %}
  {% set query %}
    select *
    from (select count(*) - count({{ column_name }}) as null_rows, count(*) as all_rows from {{ model }}) dq_nulls
    where null_rows > {{ max_rate }} * all_rows
  {% endset %}
  {{ return({
    'expects': 'at most ' ~ dq.percent(rate) ~ ' of ' ~ dq.worded(column_name) ~ ' to be null',
    'query': query,
    'rows': 'sum(null_rows)',
    'found': "'found ' || max(null_rows) || ' of ' || max(all_rows) || ' rows null'",
  }) }}
{% endmacro %}


{% test null_rate(model) %}
  {{ dq.failures(model, dq.rule_null_rate(model, **kwargs)) if execute }}
{% endtest %}
