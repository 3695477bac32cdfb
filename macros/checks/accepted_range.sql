{# Rows outside the bounds, and NaN, which compares above every number. #}
{% macro rule_accepted_range(model, column_name=none, min_value=none, max_value=none, inclusive=true, max_rate=none) %}
  {% set column_name = dq.sql_argument('accepted_range', 'column_name', column_name) %}
  {% do dq.bound_arguments('accepted_range', 'min_value', min_value, 'max_value', max_value) %}
  {% if inclusive is not boolean %}
    {% do dq.wrong_argument('accepted_range', 'inclusive', 'must be true or false') %}
  {% endif %}
  {% set bounds = dq.bounds(column_name, min_value, max_value, inclusive) %}
  {{ return(dq.tolerating('accepted_range', max_rate, {
    'expects': dq.worded(column_name) ~ ' to be ' ~ bounds.words,
    'fails': bounds.outside ~ ' or ' ~ dq.is_nan(column_name),
  })) }}
{% endmacro %}


{% test accepted_range(model) %}
  {{ dq.failures(model, dq.rule_accepted_range(model, **kwargs)) if execute }}
{% endtest %}
