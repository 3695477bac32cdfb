{# Rows whose parts miss the total, or have a null part. #}
{% macro rule_sums_to(model, columns=none, total=none, tolerance=1e-6) %}
  {% set parts = dq.list_argument('sums_to', 'columns', columns, required=true) | join(' + ') %}
  {% if total is boolean or (total is not number and total is not string) %}
    {% do dq.wrong_argument('sums_to', 'total', 'is required, as a number or a column') %}
  {% endif %}
  {% do dq.number_argument('sums_to', 'tolerance', tolerance) %}
  {{ return({
    'expects': dq.worded(parts) ~ ' to be ' ~ dq.worded(total) ~ ', within ' ~ tolerance,
    'fails': '(' ~ parts ~ ') is null or abs(' ~ parts ~ ' - (' ~ dq.ended(total) ~ ')) > ' ~ tolerance,
  }) }}
{% endmacro %}


{% test sums_to(model) %}
  {{ dq.failures(model, dq.rule_sums_to(model, **kwargs)) if execute }}
{% endtest %}
