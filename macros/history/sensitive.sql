{#
  Which values a message or a sample may show. SQL can give a secret any name, so near a `sensitive` column only what
  is known to be safe is shown. `Contract.sensitive` has the same rule for the gate.
#}

{# A table's columns by lower-case name, each with its `sensitive`: true, false, or none if it has no mark. #}
{% macro sensitive_marks(table) %}
  {% set marks = {} %}
  {% for column in table.get('columns', {}).values() %}
    {% set given = [] %}
    {% for meta in [column.get('meta'), (column.get('config') or {}).get('meta')]
      if meta and meta.get('dq') is mapping and meta.dq.get('sensitive') is not none %}
      {% do given.append(meta.dq.sensitive is not false) %}
    {% endfor %}
    {% do marks.update({column.name.strip('"`') | lower: given | max if given else none}) %}
  {% endfor %}
  {{ return(marks) }}
{% endmacro %}


{# Whether one of these tables, or one that they are built from, has a sensitive column. #}
{% macro any_sensitive(ids) %}
  {% set known = dq.run_notes().setdefault('sensitive', {}) %}
  {% for id, table in dq.lineage(ids).items() %}
    {% if id not in known %}{% do known.update({id: true in dq.sensitive_marks(table).values()}) %}{% endif %}
    {% if known[id] %}{{ return(true) }}{% endif %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# Whether a model of the source marks a column that the source doesn't. Only the gate can trace it back. #}
{% macro is_marked_in_staging(source) %}
  {% set own = dq.sensitive_marks(source) %}
  {% for node in graph.nodes.values() if node.resource_type == 'model' and node.depends_on.nodes == [source.unique_id] %}
    {% for name, mark in dq.sensitive_marks(node).items() if mark and not own.get(name) %}{{ return(true) }}{% endfor %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# The lower-case names of the table's columns that may be shown. None if all may. #}
{% macro shown_columns(id, reads_sensitive=false) %}
  {% set table, shown = dq.graph_node(id), [] %}
  {% set in_doubt = reads_sensitive or (table.get('resource_type') == 'source' and dq.is_marked_in_staging(table)) %}
  {% if not in_doubt and not dq.any_sensitive([id]) %}{{ return(none) }}{% endif %}
  {% set trusts_declared = table.get('resource_type') in ['source', 'seed'] and not in_doubt %}
  {% for name, mark in dq.sensitive_marks(table).items() if mark is false or (mark is none and trusts_declared) %}
    {% do shown.append(name) %}
  {% endfor %}
  {{ return(shown) }}
{% endmacro %}


{# Whether a test may read a sensitive column of another table than `tested_id`. #}
{% macro reads_sensitive(test, tested_id) %}
  {% if not test.depends_on.nodes %}
    {# It may name any table without `ref`. #}
    {{ return(dq.any_sensitive(graph.sources.keys() | list + graph.nodes.keys() | list)) }}
  {% endif %}
  {{ return(dq.any_sensitive(test.depends_on.nodes | reject('eq', tested_id) | list)) }}
{% endmacro %}


{# The same as `shown_columns`, for one test of the table. #}
{% macro shown_by_test(test) %}
  {% set tested_id = dq.test_index().table[test.unique_id] %}
  {{ return(dq.shown_columns(tested_id, dq.reads_sensitive(test, tested_id))) }}
{% endmacro %}


{# Whether a `fail_calc` only counts, or reads no more than the columns `shown`. #}
{% macro is_safe_count(fail_calc, test_name, shown) %}
  {% set words = ['count', 'sum', 'min', 'max', 'avg', 'abs', 'round', 'coalesce', 'distinct'] %}
  {% do words.extend(['case', 'when', 'then', 'else', 'end', 'is', 'not', 'null', 'and', 'or']) %}
  {% if test_name in ['unique', 'accepted_values'] %}{% do words.append('n_records') %}{% endif %}
  {% set rest = modules.re.sub('count\\s*\\([\\w\\s*"`]*\\)', '', fail_calc | lower) %}
  {{ return(not modules.re.findall('#|[^\\W\\d]\\w*', rest) | reject('in', words + shown) | list) }}
{% endmacro %}


{# Whether dbt's count of a test's failures may be a sensitive value. #}
{% macro hides_count(test) %}
  {% set shown = none if test.config.fail_calc == 'count(*)' else dq.shown_by_test(test) %}
  {% if shown is none %}{{ return(false) }}{% endif %}
  {{ return(not dq.is_safe_count(test.config.fail_calc, dq.subject(test).test, shown if dq.returns_rows(test) else [])) }}
{% endmacro %}
