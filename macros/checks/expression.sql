{# Rows where the expression is false. Under a column it is still a whole expression. #}
{% macro rule_expression(model, expression=none, max_rate=none, column_name=none) %}
  {% set expression = dq.sql_argument('expression', 'expression', expression) %}
  {{ return(dq.tolerating('expression', max_rate, {
    'expects': dq.worded(expression),
    'fails': 'not (' ~ expression ~ ')',
  })) }}
{% endmacro %}


{% test expression(model) %}
  {{ dq.failures(model, dq.rule_expression(model, **kwargs)) if execute }}
{% endtest %}
