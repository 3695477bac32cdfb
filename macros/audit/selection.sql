{# Which tests decide whether this model is published. #}

{% macro blocking_tests() %}
  {% set index, upstream, tests = dq.test_index(), dq.lineage([model.unique_id]), [] %}
  {% set narrowed = flags.WHICH == 'build' and (invocation_args_dict.get('exclude') or invocation_args_dict.get('selector')) %}
  {% for test in index.reading.get(model.unique_id, []) | sort(attribute='name')
    if (not test.get('test_metadata') or index.table[test.unique_id] == model.unique_id)
    and (test.config.severity | lower == 'error' or dq.warnings_block())
    and (not narrowed or test.unique_id in selected_resources) %}
    {% set awaited = dq.awaited(test, upstream) %}
    {% if not awaited %}
      {% do tests.append(test) %}
    {% elif model.unique_id not in dq.lineage(awaited) %}
      {% set name = graph.nodes[awaited[0]].name %}
      {% do log('dq.audit: ' ~ test.name ~ ' cannot hold back ' ~ model.name ~ ', as ' ~ name ~ ' may not be built yet. To build it '
        ~ 'first, add to ' ~ model.original_file_path ~ ": -- depends_on: {{ ref('" ~ name ~ "') }}", info=true) %}
    {% elif test.get('test_metadata') %}
      {# A singular test needs no notice: it holds back the later model. #}
      {% do log('dq.audit: ' ~ test.name ~ ' cannot hold back ' ~ model.name ~ ', as it reads a model that is built from it. '
        ~ 'Point the test at an earlier model.', info=true) %}
    {% endif %}
  {% endfor %}
  {{ return(tests) }}
{% endmacro %}


{# The tables that `node` reads and that are missing, or may be behind this model. A verdict on them would be a race. #}
{% macro awaited(node, upstream) %}
  {% set ids = [] %}
  {% for id in node.depends_on.get('nodes', []) if id != model.unique_id and id in graph.nodes %}
    {% set parent = graph.nodes[id] %}
    {% if parent.config.materialized == 'ephemeral' %}
      {% do ids.extend(dq.awaited(parent, upstream)) %}
    {% elif not dq.built_relation(parent)
      or (id not in upstream and (id in selected_resources or model.unique_id in dq.lineage([id]))) %}
      {% do ids.append(id) %}
    {% elif id not in upstream and parent.config.materialized == 'view' %}
      {% do ids.extend(dq.awaited(parent, upstream)) %}
    {% endif %}
  {% endfor %}
  {{ return(ids) }}
{% endmacro %}


{# Whether this invocation turns a test's warning into a failure. #}
{% macro warnings_block() %}
  {% set options = invocation_args_dict.get('warn_error_options') or {} %}
  {% set errors = options.get('error') or [] %}
  {% set spared = (options.get('warn') or []) + (options.get('silence') or []) %}
  {{ return(flags.WARN_ERROR or ((errors in ['all', '*'] or 'LogTestResult' in errors) and 'LogTestResult' not in spared)) }}
{% endmacro %}
