{# What `dq.audit` and `dq.record` read from dbt's graph. #}

{# The hooks' notes on this invocation. `graph` is the one object that they all share, and a rollback doesn't erase it. #}
{% macro run_notes() %}
  {{ return(graph.setdefault('dq_' ~ invocation_id, {'audits': {}})) }}
{% endmacro %}


{# The project itself stands in as the table of a singular test that reads none. #}
{% macro graph_node(id) %}
  {{ return(graph.nodes.get(id) or graph.sources.get(id) or {'unique_id': id, 'name': id, 'config': {}}) }}
{% endmacro %}


{# The data tests, as `of` (each table's own), `reading` (all that read a table) and `table` (each test's table). #}
{% macro test_index() %}
  {% set notes = dq.run_notes() %}
  {% if 'tests' not in notes %}
    {% set index = {'of': {}, 'reading': {}, 'table': {}} %}
    {% for test in graph.nodes.values() if test.resource_type == 'test' and test.config.enabled %}
      {% set parents = [] %}
      {% for id in test.depends_on.nodes | unique | sort(case_sensitive=true) if id in graph.nodes or id in graph.sources %}
        {% do parents.append(id) %}
      {% endfor %}
      {% set tested = test.test_metadata.kwargs.model if test.get('test_metadata') else '' %}
      {% set source = modules.re.search("source\\('(.*)', '(.*)'\\)", tested) %}
      {% set own = [] %}
      {% for id in parents if source and id.startswith('source.') and id.endswith('.' ~ source.groups() | join('.')) %}
        {% do own.append(id) %}
      {% endfor %}
      {% set table = test.get('attached_node') or (own + parents + [project_name]) | first %}
      {% do index.table.update({test.unique_id: table}) %}
      {% do index.of.setdefault(table, []).append(test) %}
      {% for id in parents %}{% do index.reading.setdefault(id, []).append(test) %}{% endfor %}
    {% endfor %}
    {% do notes.update({'tests': index}) %}
  {% endif %}
  {{ return(notes.tests) }}
{% endmacro %}


{# These nodes and all that they are built from, by unique_id. #}
{% macro lineage(ids) %}
  {% set found, queue = {}, ids | list %}
  {% for id in queue if id not in found %}
    {% set node = graph.nodes.get(id) or graph.sources.get(id, {}) %}
    {% do found.update({id: node}) %}
    {% do queue.extend(node.get('depends_on', {}).get('nodes', [])) %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}


{# A table's name in the history. Where two would share one, the root project's keeps it and a package's gets a prefix. #}
{% macro table_name(node) %}
  {% set notes = dq.run_notes() %}
  {% if 'names' not in notes %}
    {% set names = {} %}
    {% for table in (graph.sources.values() | list) + (graph.nodes.values() | list)
      if table.resource_type in ['source', 'model', 'seed', 'snapshot'] %}
      {% do names.setdefault(dq.short_name(table), []).append(table.unique_id) %}
    {% endfor %}
    {% do notes.update({'names': names}) %}
  {% endif %}
  {% set name = dq.short_name(node) %}
  {% if not notes.names.get(name, []) | reject('eq', node.unique_id) | list or node.package_name == project_name %}
    {{ return(name) }}
  {% endif %}
  {{ return(node.get('package_name', 'project') ~ '.' ~ name) }}
{% endmacro %}


{% macro short_name(node) %}
  {% if node.resource_type == 'source' %}{{ return(node.source_name ~ '.' ~ node.name) }}{% endif %}
  {{ return(node.name ~ ('.v' ~ node.version if node.get('version') else '')) }}
{% endmacro %}


{# The first `meta.owner` among these nodes. #}
{% macro nearest_owner(nodes) %}
  {% for node in nodes %}
    {% for meta in [node.config.get('meta'), node.get('meta'), node.get('source_meta')] if meta and meta.get('owner') %}
      {% set owner = meta.owner.get('name') or meta.owner.get('email') if meta.owner is mapping else meta.owner %}
      {{ return(none if not owner else owner | join(', ') if owner is sequence and owner is not string else owner | string) }}
    {% endfor %}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}
