{# The aggregates of two tables differ, or a group is on one side only. Null is a group like any other. #}
{% macro rule_reconciles(model, expression=none, to=none, to_expression=none, group_by=none, tolerance=1e-6, column_name=none) %}
  {% set expression = dq.sql_argument('reconciles', 'expression', expression) %}
  {% if not to %}
    {% do dq.wrong_argument('reconciles', 'to', 'is required, as ref(...) or source(...)') %}
  {% endif %}
  {% set theirs = expression if to_expression is none else dq.sql_argument('reconciles', 'to_expression', to_expression) %}
  {% do dq.number_argument('reconciles', 'tolerance', tolerance) %}
  {% set groups = dq.list_argument('reconciles', 'group_by', group_by) %}
  {% set grouping = 'group by ' ~ range(1, groups | length + 1) | join(', ') if groups else '' %}
  {% set names = dq.aliases(groups) %}
  {% set query %}
    select {% for name in names %}{{ name }}, {% endfor %} here, there
    from (
      select
        {% for name in names %}{{ name }}, {% endfor %}
        max(case when dq_side = 1 then dq_value end) as here,
        max(case when dq_side = 2 then dq_value end) as there,
        count(*) as dq_sides
      from (
        select {{ dq.aliased(groups) }} 1 as dq_side, {{ expression }} as dq_value from {{ model }} {{ grouping }}
        union all
        select {{ dq.aliased(groups) }} 2 as dq_side, {{ theirs }} as dq_value from {{ dq.ended(to) }} {{ grouping }}
      ) dq_both
      {{ grouping }}
    ) dq_pairs
    where dq_sides < 2 or (here is null) <> (there is null) or abs(here - there) > {{ tolerance }}
  {% endset %}
  {{ return({
    'expects': dq.worded(expression) ~ ' to equal ' ~ dq.worded(theirs) ~ ' of ' ~ dq.worded(to | string)
      ~ (' for each ' ~ dq.worded(groups) if groups else '') ~ ', within ' ~ tolerance,
    'query': query,
    'whole_table': true,
  }) }}
{% endmacro %}


{% test reconciles(model) %}
  {{ dq.failures(model, dq.rule_reconciles(model, **kwargs)) if execute }}
{% endtest %}
