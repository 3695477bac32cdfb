{# The health views, by name, each after those that it reads. `prefix` goes before a table's name. Days are UTC. #}
{% macro history_views(prefix) %}
  {% set counts = ['runs', 'blocked_runs', 'quarantined_rows', 'checks', 'passed_checks', 'failed_checks'] %}
  {% set sums %}{% for count in counts %}cast(sum({{ count }}) as bigint) as {{ count }}, {% endfor %}{% endset %}
  {% set rate = dq.share('sum(passed_checks)', 'sum(checks)') %}

  {% set health %}
    select day, table_name, owner, layer, {{ sums }} {{ rate }} as pass_rate
    from (
      select
        {{ dq.utc_day('run_at') }} as day, table_name, owner, layer, 1 as runs,
        case when status = 'blocked' then 1 else 0 end as blocked_runs, coalesce(quarantined, 0) as quarantined_rows,
        0 as checks, 0 as passed_checks, 0 as failed_checks
      from {{ prefix }}runs
      where layer <> 'history'
      union all
      select
        {{ dq.utc_day('run_at') }}, table_name, owner, layer, 0, 0, 0, 1,
        case when status = 'pass' then 1 else 0 end, case when status in ('fail', 'error') then 1 else 0 end
      from {{ prefix }}check_results
      {# The few results that pruning leaves of a day are no fair sample of it. #}
      cross join (select max(run_at) as pruned_before from {{ prefix }}runs where command = 'prune') pruning
      where status <> 'skipped' and (pruned_before is null or run_at >= pruned_before)
    ) events
    group by day, table_name, owner, layer
  {% endset %}

  {% set by_day %}
    select day, {{ sums }} {{ rate }} as pass_rate
    from {{ prefix }}health
    group by day
  {% endset %}

  {% set by_table %}
    select
      latest.table_name, latest.owner, latest.run_at as last_run_at, latest.status as last_status,
      written.status as last_write_status, {{ dq.today_and_yesterday() | map('first') | join(', ') }}
    from ({{ dq.latest_runs(prefix, 'table_name') }}) latest
    left join ({{ dq.latest_runs(prefix, 'table_name', "command in ('load', 'build') and undone_by is null") }}) written
      on written.table_name = latest.table_name
    join ({{ dq.health_by(prefix, 'table_name') }}) days on days.table_name = latest.table_name
  {% endset %}

  {{ return({'health': health, 'health_by_day': by_day, 'health_by_owner': dq.health_by(prefix, 'owner'), 'health_by_table': by_table}) }}
{% endmacro %}


{% macro health_by(prefix, column) -%}
  select {{ column }}{% for name, expression in dq.today_and_yesterday() %}, {{ expression }} as {{ name }}{% endfor %}
  from (select *, {{ dq.utc_day('current_timestamp') }} as today from {{ prefix }}health) dated
  group by {{ column }}
{%- endmacro %}


{% macro today_and_yesterday() %}
  {% set columns, rates = [], [] %}
  {% for label, day in [('today', 'today'), ('yesterday', 'today - 1')] %}
    {% set total = 'sum(case when day = ' ~ day ~ ' then %s else 0 end)' %}
    {% for count in ['checks', 'failed_checks', 'blocked_runs', 'quarantined_rows'] %}
      {% do columns.append((count ~ '_' ~ label, 'cast(' ~ total % count ~ ' as bigint)')) %}
    {% endfor %}
    {% do rates.append(dq.share(total % 'passed_checks', total % 'checks')) %}
    {% do columns.append(('pass_rate_' ~ label, rates[-1])) %}
  {% endfor %}
  {{ return(columns + [('pass_rate_change', rates | join(' - '))]) }}
{% endmacro %}


{% macro share(part, whole) -%} cast({{ part }} as {{ dq.history_types().float }}) / nullif({{ whole }}, 0) {%- endmacro %}


{% macro latest_runs(prefix, per, among='true') -%}
  select *
  from (select *, row_number() over (partition by {{ per }} order by recorded_at desc) as age from {{ prefix }}runs where {{ among }}) aged
  where age = 1
{%- endmacro %}
