{# Settings under which rows are published whatever the audit says. They are refused while dbt parses, before any is written. #}
{% macro refuse_unauditable(node) %}
  {% set settings = node.config %}
  {% set late = settings.post_hook | rejectattr('transaction') | map(attribute='sql') | join(' ') %}
  {% set inside = settings.post_hook | selectattr('transaction') | map(attribute='sql') | join(';') %}
  {% set opt_out = "or publish it unaudited with config(meta={'dq_audit': false}) in " ~ node.original_file_path %}
  {% for applies, cause, remedy in [
    (target.type not in ['duckdb', 'postgres'],
      'dbt-' ~ target.type ~ ' has no transaction that undoes a build',
      "Use the hook where it works: \"{{ dq.audit() if target.type in ['duckdb', 'postgres'] }}\""),
    (target.get('disable_transactions'),
      'the profile sets `disable_transactions`, so a failed build could not be undone',
      'Remove that setting, or the hook'),
    ('dq.audit' in late,
      'the hook has `transaction: false`, so it would run after the commit',
      'Remove that setting'),
    ('dq.audit' in settings.pre_hook | map(attribute='sql') | join(' '),
      'as a pre-hook it would test the old table',
      'Make it a post-hook'),
    (modules.re.search('(?i)(^|;)\\s*commit\\s*(;|$)', inside),
      'another post-hook commits before the tests have run',
      'Give that hook `transaction: false` in place of its `commit`'),
    (settings.materialized == 'external',
      'a rollback does not undo the file of an `external` model',
      'Audit a table and export that, ' ~ opt_out),
    (settings.materialized == 'incremental' and settings.get('incremental_strategy') == 'microbatch',
      'dbt commits each `microbatch` batch, and runs hooks only for the last',
      'Use delete+insert or merge, ' ~ opt_out),
  ] if applies %}
    {{ exceptions.raise_compiler_error('dq.audit() cannot protect ' ~ node.name ~ ': ' ~ cause ~ '. ' ~ remedy ~ '.') }}
  {% endfor %}
{% endmacro %}
