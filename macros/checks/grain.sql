{# Rows with a null in the key, and every copy of a repeated key. #}
{% macro rule_grain(model, columns=none, column_name=none) %}
  {% set key = dq.list_argument('grain', 'columns', columns or column_name, required=true) %}
  {{ return({
    'expects': 'one row for each ' ~ dq.worded(key) ~ ', with no null',
    'fails': key | join(' is null or ') ~ ' is null',
    'key': key,
  }) }}
{% endmacro %}


{% test grain(model) %}
  {{ dq.failures(model, dq.rule_grain(model, **kwargs)) if execute }}
{% endtest %}
