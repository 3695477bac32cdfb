{# The column names that a test's sample must leave out: a model inherits its parents' `sensitive` columns. #}
{% macro sensitive_names(test) %}
  {% set nodes, names = dq.lineage(test.depends_on.nodes).values(), [] %}
  {% set aliases = dq.run_notes().setdefault('aliases', {}) %}
  {% for node in nodes %}
    {% for column in node.get('columns', {}).values() %}
      {% for meta in [column.get('meta'), (column.get('config') or {}).get('meta')]
        if meta and meta.get('dq') is mapping and meta.dq.get('sensitive') %}
        {% do names.append(column.name.strip('"`') | lower) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {% for name in names %}
    {% for node in nodes if name in (node.get('raw_code') or '') | lower %}
      {% if node.unique_id not in aliases %}{% do aliases.update({node.unique_id: dq.select_aliases(node.raw_code)}) %}{% endif %}
      {% for expression, alias in aliases[node.unique_id] if name in expression and alias not in names and dq.mentions(expression, name) %}
        {% do names.append(alias) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}


{% macro mentions(text, name) %}
  {{ return(modules.re.search('(?i)(?<!\\w)' ~ modules.re.escape(name) ~ '(?!\\w)', text) is not none) }}
{% endmacro %}
