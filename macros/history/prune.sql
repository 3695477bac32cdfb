{# dbt run-operation dq.prune_history --args '{days: 90}' #}
{% macro prune_history(days=none) %}
  {% set age = dq.number_argument('prune_history', 'days', days, 0, 36500) %}
  {% set before = run_started_at - modules.datetime.timedelta(days=age) %}
  {% set prefix = dq.history_schema() ~ '.' %}
  {% if dq.write_history(dq.prune_by_rewriting(prefix, before) if target.type == 'spark' else dq.prune_statements(prefix, before).values() | list) %}
    {% do log('Pruned the history before ' ~ before.strftime('%Y-%m-%d') ~ ' (UTC).', info=true) %}
  {% endif %}
{% endmacro %}


{# In order: the `mark`, then by table what deletes the days before that of a UTC time. `prefix` goes before a table's name. #}
{% macro prune_statements(prefix, before) %}
  {% set statements = {'mark': dq.prune_mark(prefix, before)} %}
  {% for table, stale in dq.stale_rows(prefix, before).items() %}
    {% do statements.update({table: 'delete from ' ~ prefix ~ table ~ ' as stale where ' ~ stale}) %}
  {% endfor %}
  {{ return(statements) }}
{% endmacro %}


{#
  Spark's Parquet tables have no `delete`, and can't be overwritten from themselves. If an overwrite dies, the rows that
  stay are still in the second table, and the next call puts them back.
#}
{% macro prune_by_rewriting(prefix, before) %}
  {% set statements = [dq.prune_mark(prefix, before)] %}
  {% for name, stale in dq.stale_rows(prefix, before).items() %}
    {% set table, kept = prefix ~ name, prefix ~ name ~ '_kept' %}
    {% do statements.extend([
      'create table if not exists ' ~ kept ~ ' as select * from ' ~ table ~ ' where false',
      'insert into ' ~ kept ~ ' select * from ' ~ table ~ ' as stale where (' ~ stale ~ ') is not true',
      'insert overwrite ' ~ table ~ ' select distinct * from ' ~ kept,
      'drop table ' ~ kept,
    ]) %}
  {% endfor %}
  {{ return(statements) }}
{% endmacro %}


{# Only whole days go, so that each day that stays keeps its score. #}
{% macro prune_horizon(before) -%}
  {{ dq.time_literal(before.replace(hour=0, minute=0, second=0, microsecond=0)) }}
{%- endmacro %}


{# What is kept of the pruned days is mostly failures. This run tells readers to give those days no score. #}
{% macro prune_mark(prefix, before) -%}
  insert into {{ prefix }}runs (run_id, layer, command, status, run_at, recorded_at)
  select 'prune-{{ before.strftime('%Y%m%d') }}', 'history', 'prune', 'passed', {{ dq.prune_horizon(before) }}, current_timestamp
  where not exists (select 1 from {{ prefix }}runs where command = 'prune' and run_at >= {{ dq.prune_horizon(before) }})
{%- endmacro %}


{# For each table, which it calls `stale`, a predicate that holds of the rows to prune. #}
{% macro stale_rows(prefix, before) %}
  {% set latest = dq.latest_runs(prefix, 'table_name, layer, command, status') %}

  {% set check_results %}
    run_at < {{ dq.prune_horizon(before) }}
      and not exists (select 1 from ({{ latest }}) kept where kept.run_id = stale.run_id and kept.table_name = stale.table_name)
      and not exists (
        select 1 from ({{ dq.standing_results(prefix) }}) kept
        where kept.run_id = stale.run_id and kept.table_name = stale.table_name and kept.check_id = stale.check_id
      )
  {% endset %}

  {% set runs %}
    run_at < {{ dq.prune_horizon(before) }}
      {# Without a landed batch's run, the gate would not recognise its repeat. #}
      and not (layer = 'gate' and status in ('passed', 'warned', 'quarantined'))
      and layer <> 'history'
      {% for kept in ['(' ~ latest ~ ')', '(' ~ dq.standing_failures(prefix) ~ ')', prefix ~ 'check_results', prefix ~ 'rejected_rows'] %}
        and not exists (select 1 from {{ kept }} kept where kept.run_id = stale.run_id and kept.table_name = stale.table_name)
      {% endfor %}
  {% endset %}

  {{ return({'check_results': check_results, 'runs': runs}) }}
{% endmacro %}


{#
  Each check's latest result, as the latest run may have selected only some of the table's tests. And of a test that
  still fails or warns on a stored table, the first result that did: `dq status` says since when.
#}
{% macro standing_results(prefix) -%}
  select run_id, table_name, check_id
  from (
    select *, max(age) over (partition by table_name, layer, check_id, status, later_passes) as oldest
    from (
      select
        c.run_id, c.table_name, c.layer, c.check_id, c.status,
        row_number() over (
          partition by c.table_name, c.layer, c.check_id, c.status = 'skipped' order by r.recorded_at desc
        ) as age,
        sum(case when c.status = 'pass' then 1 else 0 end) over (
          partition by c.table_name, c.layer, c.check_id order by r.recorded_at desc
        ) as later_passes
      from {{ prefix }}check_results c
      join {{ prefix }}runs r on r.run_id = c.run_id and r.table_name = c.table_name
    ) aged
  ) streaks
  where age = 1 or (layer = 'warehouse' and status <> 'skipped' and later_passes = 0 and age = oldest)
{%- endmacro %}


{# The loads and builds that have gone wrong since the table's last good one: `dq status` says how many, and since when. #}
{% macro standing_failures(prefix) -%}
  select run_id, table_name
  from (
    select
      run_id, table_name,
      sum(case when status in ('blocked', 'crashed', 'failed') then 0 else 1 end) over (
        partition by table_name, command order by recorded_at desc
      ) as later_good_runs
    from {{ prefix }}runs
    where command in ('load', 'build')
  ) writes
  where later_good_runs = 0
{%- endmacro %}
