{# What a dbt test expected and found, and a few of its failing records. #}

{# The words of the test's rule. None for a test that has no rule. #}
{% macro expectation(test) %}
  {% set metadata = test.get('test_metadata') or {} %}
  {% set package = metadata.get('namespace') or 'dbt' %}
  {% set rule = dq.get('rule_' ~ ('' if package == 'dq' else package ~ '_') ~ metadata.get('name')) %}
  {% if not rule %}{{ return(none) }}{% endif %}
  {{ return(rule(**dq.test_arguments(test, dict(metadata.kwargs, model='model'), {})).expects) }}
{% endmacro %}


{# Whether the test's query returns the failing rows themselves, under their own column names. #}
{% macro returns_rows(test) %}
  {% set metadata = test.get('test_metadata') or {} %}
  {{ return(metadata.get('name') in {
    none: ['not_null'],
    'dq': ['accepted_range', 'expression', 'grain', 'matches', 'sums_to'],
    'dbt_utils': ['accepted_range'],
  }.get(metadata.get('namespace'), [])) }}
{% endmacro %}


{# How many rows are at fault, where dbt's count says so. #}
{% macro failing_rows(test, failures) %}
  {% set counts_rows = dq.returns_rows(test) or (test.get('test_metadata') or {}).get('name') == 'relationships' %}
  {{ return(failures if counts_rows and test.config.fail_calc == 'count(*)' and test.config.limit is none else none) }}
{% endmacro %}


{# Never dbt's own error text, which may quote a value. #}
{% macro finding(test, check) %}
  {% if check.status in ['fail', 'warn'] %}
    {% set noun = 'failure' if dq.failing_rows(test, check.failures) is none else 'failing row' %}
    {{ return('found ' ~ '{:,}'.format(check.failures) ~ ' ' ~ noun ~ ('' if check.failures == 1 else 's')) }}
  {% endif %}
  {{ return({'error': "it could not run; dbt's log says why", 'skipped': 'dbt skipped it after an earlier failure'}.get(check.status)) }}
{% endmacro %}


{# Up to five records of the test's query, as text. #}
{% macro failing_sample(test, query) %}
  {% set hidden, subject, re = dq.sensitive_names(test), dq.subject(test), modules.re %}
  {% set plain = dq.returns_rows(test) %}
  {# Any other query that names a sensitive column may return its values under another name. #}
  {% for name in hidden if not plain and dq.mentions(query, name) %}
    {{ return([]) }}
  {% endfor %}
  {% if plain and subject.test == 'not_null' %}
    {# dbt selects the null alone, which tells nobody which row it is. #}
    {% set query = re.sub('select\\s+' ~ re.escape(test.test_metadata.kwargs.column_name) ~ '\\s+from', 'select * from', query, count=1) %}
  {% endif %}
  {% set rows, records = run_query('select * from (' ~ query ~ '\n) dq_sample limit 5'), [] %}
  {% for row in rows %}
    {% set record = {} %}
    {# A join's second `email` comes back as `email_1`. #}
    {% for name, value in zip(rows.column_names, row)
      if name | lower not in hidden + ['dq_fails', 'dq_failing', 'dq_rows'] and re.sub('[_:]\\d+$', '', name | lower) not in hidden %}
      {% set label = subject.columns[0] if subject.columns and name in ['unique_field', 'value_field', 'from_field'] else name %}
      {% do record.update({label: none if value is none else value | lower if value is boolean else (value | string)[:200]}) %}
    {% endfor %}
    {% if record %}{% do records.append(record) %}{% endif %}
  {% endfor %}
  {{ return(records) }}
{% endmacro %}
