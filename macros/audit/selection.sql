{# Which tests decide whether this model is published. #}

{% macro blocking_tests() %}
  {% set index, tests = dq.test_index(), [] %}
  {% set narrowed = flags.WHICH == 'build' and (invocation_args_dict.get('exclude') or invocation_args_dict.get('selector')) %}
  {% for test in index.reading.get(model.unique_id, []) | sort(attribute='name')
    if (test.config.severity | lower == 'error' or dq.warnings_block())
    and (not narrowed or test.unique_id in selected_resources)
    and dq.is_about_model(test) %}
    {% set awaited = dq.awaited(test) %}
    {% if awaited %}
      {% set advice = 'Point the test at an earlier model.' if model.unique_id in dq.lineage([awaited[0].unique_id])
        else 'Add to ' ~ model.original_file_path ~ ": -- depends_on: {{ ref('" ~ awaited[0].name ~ "') }}" %}
      {% do log('dq.audit: ' ~ test.name ~ ' cannot hold back ' ~ model.name ~ ', as ' ~ awaited[0].name
        ~ ' may not be built yet. ' ~ advice, info=true) %}
    {% else %}
      {% do tests.append(test) %}
    {% endif %}
  {% endfor %}
  {{ return(tests) }}
{% endmacro %}


{# A generic test is about the model that it is written on; a singular one, about the last models that it reads. #}
{% macro is_about_model(test) %}
  {% if test.get('test_metadata') %}{{ return(dq.test_index().table[test.unique_id] == model.unique_id) }}{% endif %}
  {% for id in test.depends_on.nodes if id != model.unique_id and model.unique_id in dq.lineage([id])
    and graph.nodes[id].config.materialized != 'ephemeral' %}
    {{ return(false) }}
  {% endfor %}
  {{ return(true) }}
{% endmacro %}


{# The tables that `node` reads and whose rows can't be known now. #}
{% macro awaited(node) %}
  {% set found = [] %}
  {% for id in node.depends_on.get('nodes', []) if id in graph.nodes and id != model.unique_id %}
    {% set parent = graph.nodes[id] %}
    {% if dq.is_inlined(parent) %}
      {% do found.extend(dq.awaited(parent)) %}
    {% elif dq.is_behind(parent) or not dq.built_relation(parent) %}
      {% do found.append(parent) %}
    {% endif %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}


{# Whether a table may be older than the audited model, so that reading it would be a race. #}
{% macro is_behind(node) %}
  {% set audited = context.get('dq_audited') %}
  {% if not audited or node.unique_id in audited.lineage %}{{ return(false) }}{% endif %}
  {% for id in node.depends_on.get('nodes', [])
    if node.config.materialized in ['view', 'ephemeral'] and id in graph.nodes and dq.is_behind(graph.nodes[id]) %}
    {{ return(true) }}
  {% endfor %}
  {{ return(node.unique_id in selected_resources or audited.id in dq.lineage([node.unique_id])) }}
{% endmacro %}


{# Whether a test reads a node's definition in place of its table. That must give the rows that the node will hold. #}
{% macro is_inlined(node) %}
  {% set kind = node.config.materialized %}
  {% if kind == 'ephemeral' or not dq.is_behind(node) %}{{ return(kind == 'ephemeral') }}{% endif %}
  {% set hooks = (node.config['pre-hook'] + node.config['post-hook']) | map(attribute='sql') | list %}
  {% for hook in hooks if 'dq.audit' not in hook and not modules.re.match('(?i)\\s*(grant|analyze|comment)\\b', hook) %}
    {{ return(false) }}
  {% endfor %}
  {% if kind == 'seed' %}{{ return(target.type == 'duckdb') }}{% endif %}
  {{ return(kind in ['table', 'view'] and node.language == 'sql' and not node.config.get('sql_header')
    and not node.depends_on.macros | reject('eq', 'macro.dq.audit') | list
    and not modules.re.search('\\{[{%][^}]*\\b(this|execute|adapter|config\\.)', node.raw_code)) }}
{% endmacro %}


{# Whether this invocation turns a test's warning into a failure. #}
{% macro warnings_block() %}
  {% set options = invocation_args_dict.get('warn_error_options') or {} %}
  {% set errors = options.get('error') or [] %}
  {% set spared = (options.get('warn') or []) + (options.get('silence') or []) %}
  {{ return(flags.WARN_ERROR or ((errors in ['all', '*'] or 'LogTestResult' in errors) and 'LogTestResult' not in spared)) }}
{% endmacro %}
