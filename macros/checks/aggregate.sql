{# An aggregate of the table, or of any group, is outside the bounds, or null. #}
{% macro rule_aggregate(model, expression=none, min_value=none, max_value=none, group_by=none, column_name=none) %}
  {% set expression = dq.sql_argument('aggregate', 'expression', expression) %}
  {% do dq.bound_arguments('aggregate', 'min_value', min_value, 'max_value', max_value) %}
  {% set groups = dq.list_argument('aggregate', 'group_by', group_by) %}
  {% set bounds = dq.bounds('measured', min_value, max_value) %}
  {% set query %}
    select *
    from (
      select {{ dq.aliased(groups) }} {{ expression }} as measured
      from {{ model }}
      {% if groups %}group by {{ range(1, groups | length + 1) | join(', ') }}{% endif %}
    ) dq_groups
    where measured is null or {{ bounds.outside }} or {{ dq.is_nan('measured') }}
  {% endset %}
  {{ return({
    'expects': dq.worded(expression) ~ ' to be ' ~ bounds.words ~ (' for each ' ~ dq.worded(groups) if groups else ''),
    'query': query,
  }) }}
{% endmacro %}


{% test aggregate(model) %}
  {{ dq.failures(model, dq.rule_aggregate(model, **kwargs)) if execute }}
{% endtest %}
