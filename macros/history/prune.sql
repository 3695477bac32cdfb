{# dbt run-operation dq.prune_history --args '{days: 90}' #}
{% macro prune_history(days=none) %}
  {% set age = dq.number_argument('prune_history', 'days', days, 0, 36500) %}
  {% set before = run_started_at - modules.datetime.timedelta(days=age) %}
  {% set prefix = dq.history_schema() ~ '.' %}
  {% if dq.write_history(dq.prune_by_rewriting(prefix, before) if target.type == 'spark' else dq.prune_statements(prefix, before).values() | list) %}
    {% do log('Pruned the history before ' ~ before.strftime('%Y-%m-%d %H:%M UTC') ~ '.', info=true) %}
  {% endif %}
{% endmacro %}


{# The statements that delete what ran before a time, by table and in order. `prefix` goes before a table's name. #}
{% macro prune_statements(prefix, before) %}
  {% set statements = {} %}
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
  {% set statements = [] %}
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


{# For each table, which it calls `stale`, a predicate that holds of the rows to prune. #}
{% macro stale_rows(prefix, before) %}
  {% set latest = dq.latest_runs(prefix, 'table_name, layer, command, status') %}

  {% set check_results %}
    run_at < {{ dq.time_literal(before) }}
      and not exists (select 1 from ({{ latest }}) kept where kept.run_id = stale.run_id and kept.table_name = stale.table_name)
      {# The latest run may have selected only some of the table's tests. #}
      and not exists (
        select 1
        from (
          select
            c.run_id, c.table_name, c.check_id,
            row_number() over (
              partition by c.table_name, c.layer, c.check_id, c.status = 'skipped' order by r.recorded_at desc
            ) as age
          from {{ prefix }}check_results c
          join {{ prefix }}runs r on r.run_id = c.run_id and r.table_name = c.table_name
        ) kept
        where age = 1 and kept.run_id = stale.run_id and kept.table_name = stale.table_name and kept.check_id = stale.check_id
      )
  {% endset %}

  {% set runs %}
    run_at < {{ dq.time_literal(before) }}
      {# Without a landed batch's run, the gate would not recognise its repeat. #}
      and not (layer = 'gate' and status in ('passed', 'warned', 'quarantined'))
      {% for kept in ['(' ~ latest ~ ')', prefix ~ 'check_results', prefix ~ 'rejected_rows'] %}
        and not exists (select 1 from {{ kept }} kept where kept.run_id = stale.run_id and kept.table_name = stale.table_name)
      {% endfor %}
  {% endset %}

  {{ return({'check_results': check_results, 'runs': runs}) }}
{% endmacro %}
