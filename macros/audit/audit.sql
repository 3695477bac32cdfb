{#
  Write-audit-publish, as a post-hook. It runs inside the model's transaction, so raising here keeps the last good table.
#}
{% macro audit() %}
  {% do dq.refuse_dbt_v2() %}
  {# While dbt parses, `model` lacks the settings of the model's own file. #}
  {% set node = config.model %}
  {% if node.resource_type not in ['model', 'snapshot', 'seed'] or node.config.meta.get('dq_audit') is false %}
    {{ return('') }}
  {% endif %}
  {% do dq.refuse_unauditable(node) %}
  {% if not execute or flags.EMPTY %}{{ return('') }}{% endif %}

  {% set python = model.get('language') == 'python' %}
  {% if python and not load_cached_relation(this) %}{% do dq.uncommit_first_build() %}{% endif %}
  {% do dq.run_later_hooks() %}
  {% do context.update({'dq_audited': {'lineage': dq.lineage([model.unique_id]), 'ctes': model.get('extra_ctes', [])}}) %}
  {% set tests, checks = dq.blocking_tests(), {} %}
  {% set note = {'blocked': true, 'checks': checks} %}
  {% do dq.run_notes().audits.update({model.unique_id: note}) %}
  {% for test in tests %}
    {# If the test itself raises, this is what the history gets. #}
    {% do checks.update({test.unique_id: {'status': 'error'}}) %}
    {% do checks.update({test.unique_id: dq.run_test(test)}) %}
  {% endfor %}

  {% set failed = [] %}
  {% for test in tests if checks[test.unique_id].status == 'fail' %}{% do failed.append(test) %}{% endfor %}
  {% if failed %}
    {% set message = dq.held_back_message(failed, checks) %}
    {% if python %}{% do dq.drop_python_staging() %}{% endif %}
    {{ exceptions.raise_database_error(message) }}
  {% endif %}
  {% do note.update({'blocked': false}) %}
  {{ return('') }}
{% endmacro %}


{# A model's own post-hooks come after the project's, and may change its rows. They run first, so that the audit sees the result. #}
{% macro run_later_hooks() %}
  {% set later = [] %}
  {% for hook in post_hooks if hook.transaction and (later or 'dq.audit' in hook.sql) %}
    {% do later.append(dict(hook, sql='' if 'dq.audit' in hook.sql else hook.sql)) %}
    {% do hook.update({'sql': ''}) %}
  {% endfor %}
  {% do run_hooks(later) %}
{% endmacro %}


{# dbt's verdict, by dbt's own query. #}
{% macro run_test(test) %}
  {% set query, settings = dq.compile_test(test), test.config %}
  {% set verdict = run_query(get_test_sql(query, settings.fail_calc, settings.warn_if, settings.error_if, settings.limit))[0] %}
  {% set fails = (verdict[2] and settings.severity | lower == 'error') or (verdict[1] and dq.warnings_block()) %}
  {{ return({'status': 'fail' if fails else 'warn' if verdict[1] else 'pass', 'failures': verdict[0] | int, 'query': query}) }}
{% endmacro %}


{# The message, and the samples for the history, while the failing rows still exist. #}
{% macro held_back_message(failed, checks) %}
  {% set table, lines, owners, state = graph.nodes[model.unique_id], [], [], namespace(open=true) %}
  {% for test in failed %}
    {% set check = checks[test.unique_id] %}
    {# A sample that raises ends the transaction, and any later one would show the old table. #}
    {% set sample = dq.attempt(dq.failing_sample, [test, check.query]) if state.open else none %}
    {% set state.open = sample is not none %}
    {% do check.update({'sample': sample}) %}
    {% set expected = dq.attempt(dq.expectation, [test]) %}
    {% do lines.append('  FAIL ' ~ test.name) %}
    {% if expected %}{% do lines.append('    expected ' ~ expected) %}{% endif %}
    {% do lines.append('    ' ~ dq.finding(test, check)) %}
    {% for record in (sample or [])[:3] %}
      {% set pairs = [] %}
      {% for name, value in record.items() %}
        {% do pairs.append(name ~ '=' ~ ('null' if value is none else value)) %}
      {% endfor %}
      {# A terminal would obey a control character, in a name as in a value. #}
      {% set line = modules.re.sub('[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]', ' ', pairs | join(', ')) %}
      {% do lines.append('      ' ~ line | truncate(300)) %}
    {% endfor %}
    {% do lines.append('    ' ~ test.original_file_path) %}
    {% do owners.append(dq.nearest_owner([test, table])) %}
  {% endfor %}
  {% set kept = 'The view keeps its old definition, but shows the rows that its parents have now.'
    if model.config.materialized == 'view' else 'Nothing was published: the table is as it was.' %}
  {{ return((
    ['HELD BACK ' ~ dq.table_name(table) ~ ': ' ~ failed | length ~ ' of ' ~ checks | length ~ ' blocking tests failed', kept]
    + lines
    + (['Owner: ' ~ owners | select | unique | join(', ')] if owners | select | list else [])
    + ['Next: fix the data or the test, then run `dbt build --select ' ~ model.name ~ '+`']
  ) | join('\n')) }}
{% endmacro %}
