{# Rows whose whole value doesn't match the regular expression. #}
{% macro rule_matches(model, column_name=none, pattern=none, max_rate=none) %}
  {% set column_name = dq.sql_argument('matches', 'column_name', column_name) %}
  {% do dq.text_argument('matches', 'pattern', pattern) %}
  {{ return(dq.tolerating('matches', max_rate, {
    'expects': dq.worded(column_name) ~ ' to match ' ~ pattern,
    'fails': 'not ' ~ dq.full_match(column_name, pattern),
  })) }}
{% endmacro %}


{% test matches(model) %}
  {{ dq.failures(model, dq.rule_matches(model, **kwargs)) if execute }}
{% endtest %}
