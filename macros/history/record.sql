{# The on-run-end hook: writes this invocation's results to the history. It never fails the run. #}
{% macro record(results) %}
  {# The gate sets `dq_record: false` when it calls dbt, as it records those verdicts itself. #}
  {% if execute and results and var('dq_record', true) and dq.attempt(dq.record_results, [results]) is none %}
    {% do log("dq.record: this run is not in the history, as the schema dq could not be written. dbt's log file has the cause;"
      ~ ' check that the schema is writable and that its tables are those of DQ Gate.', info=true) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro record_results(results) %}
  {% set runs, checks = [], [] %}
  {% for id, outcome in dq.outcomes_by_table(results).items() %}
    {% set table = dq.graph_node(id) %}
    {% set shared = {
      'run_id': invocation_id, 'layer': 'warehouse', 'table_name': dq.table_name(table), 'owner': dq.nearest_owner([table]),
      'run_at': run_started_at,
    } %}
    {% set rows = [dq.freshness_row(outcome.freshness)] if outcome.freshness else dq.check_rows(table, outcome.checks) %}
    {% set statuses = rows | map(attribute='status') | list %}
    {# A table that dbt skipped altogether keeps the state that it had. #}
    {% if outcome.built or statuses | reject('eq', 'skipped') | list %}
      {% do runs.append(dict(shared, recorded_at=modules.datetime.datetime.now(run_started_at.tzinfo),
        command='freshness' if outcome.freshness else 'build' if outcome.built else 'test',
        status=outcome.built if outcome.built in ['blocked', 'failed']
          else 'failed' if 'fail' in statuses or 'error' in statuses else 'warned' if 'warn' in statuses else 'passed')) %}
      {% for row in rows %}{% do checks.append(dict(shared, **row)) %}{% endfor %}
    {% endif %}
  {% endfor %}
  {% if runs %}
    {# The runs go last, so that without a transaction no run is seen before its checks. #}
    {% do dq.write_history(([dq.history_insert('check_results', checks)] if checks else []) + [dq.history_insert('runs', runs)]) %}
  {% endif %}
  {{ return(true) }}
{% endmacro %}


{# For each table: whether it was `built`, its `checks` by test, and its `freshness`. #}
{% macro outcomes_by_table(results) %}
  {% set outcomes, tables, audits = {}, dq.test_index().table, dq.run_notes().audits %}
  {% for result in results if result.node.resource_type in ['model', 'snapshot', 'seed', 'source', 'test'] %}
    {% set node, status = result.node, result.status | string %}
    {% set outcome = outcomes.setdefault(tables.get(node.unique_id, node.unique_id), {'checks': {}}) %}
    {% if node.resource_type == 'source' %}
      {% do outcome.update({'freshness': result}) %}
    {% elif node.resource_type == 'test' %}
      {% if status != 'skipped' or node.unique_id not in outcome.checks %}
        {% do outcome.checks.update({node.unique_id: {'status': status, 'failures': result.failures, 'query': node.compiled_code}}) %}
      {% endif %}
    {% elif status != 'skipped' and node.config.materialized != 'ephemeral' %}
      {% set audit = audits.get(node.unique_id, {}) %}
      {% do outcome.update({'built': 'blocked' if audit.blocked else 'published' if status == 'success' else 'failed'}) %}
      {% for id, check in audit.get('checks', {}).items() if outcome.checks.get(id, {}).get('status', 'skipped') == 'skipped' %}
        {# The rows of a build that was undone are gone: only the audit's own sample shows them. #}
        {% do outcome.checks.update({id: check if status == 'success' else dict(check, query=none)}) %}
      {% endfor %}
    {% endif %}
  {% endfor %}
  {{ return(outcomes) }}
{% endmacro %}


{% macro check_rows(table, checks) %}
  {% set rows, ids = [], dq.check_ids(dq.test_index().of.get(table.unique_id, [])) if checks else {} %}
  {% for id, check in checks.items() %}
    {% set test = graph.nodes[id] %}
    {% set subject, bad = dq.subject(test), check.status in ['fail', 'warn'] %}
    {% set sample = dq.attempt(dq.failing_sample, [test, check.query]) if bad and check.query else check.get('sample') %}
    {% set failures = 1 if check.get('failures') and dq.hides_count(test) else check.get('failures') %}
    {% do rows.append({
      'check_id': ids.get(id, test.name), 'check_name': test.name, 'test': subject.test, 'column_names': subject.columns | join(', '),
      'severity': test.config.severity | lower, 'status': check.status, 'failures': failures,
      'failing_rows': dq.failing_rows(test, failures), 'owner': dq.nearest_owner([test, table]),
      'expected': dq.attempt(dq.expectation, [test]), 'found': none if check.status == 'pass' else dq.finding(test, check),
      'sample': tojson(sample) if sample else none,
    }) %}
  {% endfor %}
  {{ return(rows) }}
{% endmacro %}


{% macro freshness_row(result) %}
  {% set status = {'pass': 'pass', 'warn': 'warn', 'error': 'fail'}.get(result.status | string, 'error') %}
  {% set limits = result.node.freshness %}
  {% set blocks = limits.error_after and limits.error_after.count is not none %}
  {% set limit = limits.error_after if blocks and (status == 'fail' or not limits.warn_after) else limits.warn_after %}
  {% set column = result.node.loaded_at_field %}
  {{ return({
    'check_id': 'source_freshness', 'check_name': 'source_freshness', 'test': 'source_freshness', 'column_names': column or '',
    'severity': 'error' if blocks else 'warn', 'status': status, 'failures': {'pass': 0, 'error': none}.get(status, 1),
    'expected': 'the newest ' ~ (column or 'row') ~ ' to be at most ' ~ limit.count ~ ' ' ~ limit.period
      ~ ('' if limit.count == 1 else 's') ~ ' old',
    'found': dq.finding(none, {'status': status}) if status == 'error'
      else 'found no time' if result.max_loaded_at.year == 1 else 'it is ' ~ (result.age / 3600) | round(1) ~ ' hours old',
  }) }}
{% endmacro %}
