{# Which tests decide whether this model is published. `python_gate/project/graph.py` follows the same rules. #}

{% macro blocking_tests() %}
  {% set narrowed = flags.WHICH == 'build' and (invocation_args_dict.get('exclude') or invocation_args_dict.get('selector')) %}
  {% set tests = [] %}
  {% for test in dq.own_tests() | sort(attribute='name') if test.config.severity | lower == 'error' or dq.warnings_block() %}
    {% set notice = 'dq.audit: ' ~ test.name ~ ' cannot hold back ' ~ model.name ~ ', as ' %}
    {% set awaited = dq.awaited(test) | first %}
    {% if narrowed and test.unique_id not in selected_resources %}
      {% do log(notice ~ 'the selection leaves that test out.', info=true) %}
    {% elif not awaited %}
      {% do tests.append(test) %}
    {% elif model.unique_id in dq.lineage([awaited.unique_id]) %}
      {% do log(notice ~ awaited.name ~ ' is built from it. Point the test at an earlier model.', info=true) %}
    {% else %}
      {% do log(notice ~ awaited.name ~ ' may not be built yet. Run `dq init`, which puts it upstream where it can.', info=true) %}
    {% endif %}
  {% endfor %}
  {{ return(tests) }}
{% endmacro %}


{#
  The tests of the model, and of the ephemeral models that are compiled into it, as those have no hook of their own.
  Another package's tests may call macros that this hook can't see.
#}
{% macro own_tests() %}
  {% set subjects = [model.unique_id] %}
  {% for cte in model.get('extra_ctes', []) if graph.nodes[cte.id].package_name == model.package_name %}
    {% do subjects.append(cte.id) %}
  {% endfor %}
  {% set tests = {} %}
  {% for id in subjects %}
    {% for test in dq.test_index().reading.get(id, []) if dq.is_about(test, id) %}
      {% do tests.update({test.unique_id: test}) %}
    {% endfor %}
  {% endfor %}
  {{ return(tests.values() | list) }}
{% endmacro %}


{# A generic test is about the model that it is written on; a singular one, about the last models that it reads. #}
{% macro is_about(test, subject) %}
  {% if test.get('test_metadata') %}{{ return(dq.test_index().table[test.unique_id] == subject) }}{% endif %}
  {% for id in test.depends_on.nodes if id != subject and subject in dq.lineage([id])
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
    {% if parent.config.materialized == 'ephemeral' %}
      {% do found.extend(dq.awaited(parent)) %}
    {% elif dq.is_behind(parent) or not dq.built_relation(parent) %}
      {% do found.append(parent) %}
    {% endif %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}


{# Whether a table may be older than the audited model, so that reading it would be a race. #}
{% macro is_behind(node) %}
  {% if node.unique_id in context.dq_audited.lineage %}{{ return(false) }}{% endif %}
  {% for id in node.depends_on.get('nodes', [])
    if node.config.materialized in ['view', 'ephemeral'] and id in graph.nodes and dq.is_behind(graph.nodes[id]) %}
    {{ return(true) }}
  {% endfor %}
  {{ return(node.unique_id in selected_resources or model.unique_id in dq.lineage([node.unique_id])) }}
{% endmacro %}


{# Whether this invocation turns a test's warning into a failure. #}
{% macro warnings_block() %}
  {% set options = invocation_args_dict.get('warn_error_options') or {} %}
  {% set errors = options.get('error') or [] %}
  {% set spared = (options.get('warn') or []) + (options.get('silence') or []) %}
  {{ return(flags.WARN_ERROR or ((errors in ['all', '*'] or 'LogTestResult' in errors) and 'LogTestResult' not in spared)) }}
{% endmacro %}
