{# Rows that moved by more than a share of their value in the period before. Any move away from 0 is too much. #}
{% macro rule_change(model, column_name=none, order_by=none, partition_by=none, max_change=none) %}
  {% set column_name = dq.sql_argument('change', 'column_name', column_name) %}
  {% set order = dq.list_argument('change', 'order_by', order_by, required=true) %}
  {% set parts = dq.list_argument('change', 'partition_by', partition_by) %}
  {% set share = dq.number_argument('change', 'max_change', max_change) %}
  {% set query %}
    select *
    from (
      select
        {{ dq.aliased(parts + order) }}
        {# The value breaks a tie in the order, so that the verdict doesn't depend on how rows are stored. #}
        lag({{ column_name }}) over (
          {% if parts %}partition by {{ parts | join(', ') }}{% endif %}
          order by {{ (order + [column_name]) | join(' nulls last, ') }} nulls last
        ) as moved_from,
        {{ column_name }} as moved_to
      from {{ model }}
    ) dq_moves
    {# The last factor forgives a float's rounding at the limit itself: 1.0 to 1.1 is 10%. #}
    where abs(moved_to * 1e0 - moved_from) > abs(moved_from * 1e0) * {{ share }} * 1.000000001
  {% endset %}
  {{ return({
    'expects': dq.worded(column_name) ~ ' to move by at most ' ~ dq.percent(share)
      ~ ' from one ' ~ dq.worded(order) ~ ' to the next',
    'query': query,
    'rows': 'count(*)',
    'whole_table': true,
  }) }}
{% endmacro %}


{% test change(model) %}
  {{ dq.failures(model, dq.rule_change(model, **kwargs)) if execute }}
{% endtest %}
