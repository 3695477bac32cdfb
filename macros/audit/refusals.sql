{# Settings under which rows are published whatever the audit says. They are refused while dbt parses, before any is written. #}
{% macro refuse_unauditable(node) %}
  {% set settings = node.config %}
  {% set early = settings.pre_hook | selectattr('transaction') | map(attribute='sql') | join(' ') %}
  {% set inside = settings.post_hook | selectattr('transaction') | map(attribute='sql') | join(';') %}
  {% set late = settings.post_hook | rejectattr('transaction') | map(attribute='sql') | join(' ') %}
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
    (settings.materialized == 'seed' and 'dq.begin' not in early,
      '`--full-refresh` would drop the last good table before the tests have run',
      'Run `dq init`, or give the seeds `+pre-hook: "{{ dq.begin() }}"`'),
  ] if applies %}
    {% do dq.refuse(node, cause, remedy) %}
  {% endfor %}

  {% set opt_out = "or publish it unaudited: `dq init` adds config(meta={'dq_audit': false}) to " ~ node.original_file_path %}
  {% for applies, cause, remedy in [
    (settings.materialized == 'external',
      'a rollback does not undo the file of an `external` model',
      'Audit a table and export that, '),
    (settings.materialized == 'incremental' and settings.get('incremental_strategy') == 'microbatch',
      'dbt commits each `microbatch` batch, and runs hooks only for the last',
      'Use delete+insert or merge, '),
  ] if applies %}
    {% do dq.refuse(node, cause, remedy ~ opt_out, can_opt_out=true) %}
  {% endfor %}
{% endmacro %}


{# `dq init` sets `dq_list_refusals`, to learn of every refusal from one parse. #}
{% macro refuse(node, cause, remedy, can_opt_out=false) %}
  {% if execute or not var('dq_list_refusals', false) %}
    {{ exceptions.raise_compiler_error('dq.audit() cannot protect ' ~ node.name ~ ': ' ~ cause ~ '. ' ~ remedy ~ '.') }}
  {% endif %}
  {% do print('dq.refusal ' ~ tojson({'id': node.unique_id, 'cause': cause, 'can_opt_out': can_opt_out})) %}
{% endmacro %}


{# While it parses, dbt v2 only warns of a hook that raises, and ignores `require-dbt-version`. An unknown ref does stop it. #}
{% macro refuse_dbt_v2() %}
  {% if dbt_version.split('.')[0] | int >= 2 %}
    {% set message = 'dq.audit() cannot protect a table on dbt v2, which has no transaction that undoes a build.'
      ~ ' Use dbt-core 1.x, or remove the hook.' %}
    {% if execute %}{{ exceptions.raise_compiler_error(message) }}{% endif %}
    {% do ref(message) %}
  {% endif %}
{% endmacro %}
