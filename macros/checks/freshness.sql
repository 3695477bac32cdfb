{# The newest value is too old, or there is none. Values over a day ahead are typos or placeholders, and don't count. #}
{% macro rule_freshness(model, column=none, max_lag_hours=none, column_name=none) %}
  {% set column = dq.text_argument('freshness', 'column', column or column_name) %}
  {% set hours = dq.number_argument('freshness', 'max_lag_hours', max_lag_hours) %}
  {% set query %}
    select newest, round(cast(({{ dq.clock() }} - {{ dq.seconds('newest') }}) / 3600 as decimal(18, 6)), 1) as hours_old
    from (
      select max({{ column }}) as newest
      from {{ model }}
      where {{ dq.seconds(column) }} <= {{ dq.clock() }} + 86400
    ) dq_newest
    where newest is null or {{ dq.seconds('newest') }} < {{ dq.clock() }} - {{ hours * 3600 }}
  {% endset %}
  {{ return({
    'expects': 'the newest ' ~ column ~ ' to be at most ' ~ '%g' | format(hours) ~ ' hours old',
    'query': query,
    'found': "coalesce('it is ' || max(hours_old) || ' hours old', 'found no time that is not null or in the future')",
  }) }}
{% endmacro %}


{% test freshness(model) %}
  {{ dq.failures(model, dq.rule_freshness(model, **kwargs)) if execute }}
{% endtest %}
