{# The table, or any partition, has too few or too many rows. A missing day between two dates has 0 rows. #}
{% macro rule_row_count(model, min_rows=none, max_rows=none, partition_by=none) %}
  {% do dq.bound_arguments('row_count', 'min_rows', min_rows, 'max_rows', max_rows) %}
  {% for argument, value in [('min_rows', min_rows), ('max_rows', max_rows)] if value is not none %}
    {% do dq.number_argument('row_count', argument, value) %}
  {% endfor %}
  {% set parts = dq.list_argument('row_count', 'partition_by', partition_by) %}
  {% set names = dq.aliases(parts) %}
  {% set bounds = dq.bounds('row_count', min_rows, max_rows) %}
  {% set query %}
    with dq_counts as (
      select {{ dq.aliased(parts) }} count(*) as row_count
      from {{ model }}
      {% if parts %}group by {{ range(1, parts | length + 1) | join(', ') }}{% endif %}
    )
    select *
    from (
      select {% for name in names %}{{ dq.as_text(name) }} as {{ name }}, {% endfor %} row_count from dq_counts
      {% if parts %}
        {# An empty table has no partition that could fail. #}
        union all
        select {% for name in names %}null, {% endfor %} 0 from (select count(*) as n from dq_counts) dq_all where n = 0
      {% endif %}
      {% for day in names %}
        {% set others = names | reject('eq', day) | list %}
        union all
        select {% for name in names %}{{ dq.as_text('cast(dq_missing as date)' if name == day else name) }}, {% endfor %} 0
        from (
          select *, {{ dq.days_between('dq_day', 'dq_next') }} as dq_missing
          from (
            select
              *,
              lead(dq_day) over ({% if others %}partition by {{ others | join(', ') }} {% endif %}order by dq_day) as dq_next,
              count(dq_day) over () = count({{ day }}) over () as dq_daily
            from (select *, {{ dq.as_day(day) }} as dq_day from dq_counts) dq_days
          ) dq_steps
          where dq_daily and dq_next > dq_day + 1
        ) dq_gaps
      {% endfor %}
    ) dq_partitions
    where {{ bounds.outside }}
  {% endset %}
  {{ return({
    'expects': bounds.words ~ ' rows ' ~ ('for each ' ~ dq.worded(parts) if parts else 'in the table'),
    'query': query,
    'found': none if parts else "'found ' || max(row_count)",
    'whole_table': true,
  }) }}
{% endmacro %}


{% test row_count(model) %}
  {{ dq.failures(model, dq.rule_row_count(model, **kwargs)) if execute }}
{% endtest %}
