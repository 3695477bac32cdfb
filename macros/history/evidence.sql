{# What a dbt test expected and found, and a few of its failing records. #}

{# The words of the test's rule. None for a test that has no rule. #}
{% macro expectation(test) %}
  {% set metadata = test.get('test_metadata') or {} %}
  {% set package = metadata.get('namespace') or 'dbt' %}
  {% set rule = dq.get('rule_' ~ ('' if package == 'dq' else package ~ '_') ~ metadata.get('name')) %}
  {% if not rule %}{{ return(none) }}{% endif %}
  {% set read, real = [], context.env_var %}
  {% do context.update({'env_var': dq.noted_env_var, 'dq_environment': {'read': read, 'env_var': real}}) %}
  {% set arguments = dq.attempt(dq.test_arguments, [test, dict(metadata.kwargs, model='model'), {}]) %}
  {% do context.update({'env_var': real}) %}
  {% if not read %}{{ return(rule(**arguments).expects) }}{% endif %}
  {# The environment may hold secrets, so the words come from the arguments as written. A rule may refuse those. #}
  {{ return(dq.attempt(dq.rule_words, [rule, metadata.kwargs]) or dq.as_written(metadata.kwargs)) }}
{% endmacro %}


{% macro rule_words(rule, arguments) %}
  {{ return(rule(**dict(arguments, model='model')).expects) }}
{% endmacro %}


{# Stands in for `env_var`, which a variable or a macro may call too. #}
{% macro noted_env_var() %}
  {% do context.dq_environment.read.append(true) %}
  {{ return(context.dq_environment.env_var(*varargs, **kwargs)) }}
{% endmacro %}


{# What a test expects, by these arguments. Those of the manifest hold no value of the environment. #}
{% macro as_written(arguments) %}
  {% set given = [] %}
  {% for name, value in arguments.items() if name not in ['model', 'column_name'] %}
    {% do given.append(name ~ ': ' ~ value) %}
  {% endfor %}
  {{ return((('no failure, with ' ~ given | join(', '))[:200] if given else 'no failure').split() | join(' ')) }}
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
    {% if dq.hides_count(test) %}{{ return('its `fail_calc` may give a sensitive value, which is not shown') }}{% endif %}
    {% set noun = 'failure' if dq.failing_rows(test, check.failures) is none else 'failing row' %}
    {{ return('found ' ~ '{:,}'.format(check.failures) ~ ' ' ~ noun ~ ('' if check.failures == 1 else 's')) }}
  {% endif %}
  {{ return({'error': "it could not run; dbt's log says why", 'skipped': 'dbt skipped it after an earlier failure'}.get(check.status)) }}
{% endmacro %}


{# Up to five records of the test's query, as text. #}
{% macro failing_sample(test, query) %}
  {% set shown, subject, re = dq.shown_by_test(test), dq.subject(test), modules.re %}
  {% if dq.returns_rows(test) and subject.test == 'not_null' %}
    {# dbt selects the null alone, which tells nobody which row it is. #}
    {% set query = re.sub('select\\s+' ~ re.escape(test.test_metadata.kwargs.column_name) ~ '\\s+from', 'select * from', query, count=1) %}
  {% endif %}
  {% set failures = ' from (' ~ query ~ '\n) dq_sample' %}
  {% set wanted = ['*'] if shown is none else dq.sample_columns(test, failures, shown) %}
  {% if not wanted %}{{ return([]) }}{% endif %}
  {% set rows, records = run_query('select ' ~ wanted | join(', ') ~ failures ~ ' limit 5'), [] %}
  {% for row in rows %}
    {% set record = {} %}
    {% for name, value in zip(rows.column_names, row) if name | lower not in ['dq_fails', 'dq_failing', 'dq_rows'] %}
      {% set label = subject.columns[0] if subject.columns and name in ['unique_field', 'value_field', 'from_field'] else name %}
      {% do record.update({label: none if value is none else value | lower if value is boolean else (value | string)[:200]}) %}
    {% endfor %}
    {% if record %}{% do records.append(record) %}{% endif %}
  {% endfor %}
  {{ return(records) }}
{% endmacro %}


{# The quoted columns of a test's query that hold only values of the table's columns `shown`. #}
{% macro sample_columns(test, failures, shown) %}
  {% set subject = dq.subject(test) %}
  {% if shown and dq.returns_rows(test) %}
    {% set quoted = [] %}
    {% for name in run_query('select *' ~ failures ~ ' limit 0').column_names if name | lower in shown %}
      {% do quoted.append(adapter.quote(name)) %}
    {% endfor %}
    {{ return(quoted) }}
  {% endif %}
  {# Any other query than dbt's own three may give any value any name. #}
  {% if not subject.columns or subject.columns[0] | lower not in shown or test.test_metadata.get('namespace') %}
    {{ return([]) }}
  {% endif %}
  {{ return({
    'unique': ['unique_field', 'n_records'],
    'accepted_values': ['value_field', 'n_records'],
    'relationships': ['from_field'],
  }.get(subject.test, [])) }}
{% endmacro %}
