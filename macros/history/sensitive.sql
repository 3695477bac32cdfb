{# The column names that a test's sample must leave out: a model inherits its parents' `sensitive` columns. #}
{% macro sensitive_names(test) %}
  {% set nodes, names, aliases = dq.lineage(test.depends_on.nodes).values(), [], [] %}
  {% for node in nodes %}
    {% for column in node.get('columns', {}).values() %}
      {% for meta in [column.get('meta'), (column.get('config') or {}).get('meta')]
        if meta and meta.get('dq') is mapping and meta.dq.get('sensitive') %}
        {% do names.append(column.name.strip('"`') | lower) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {% for node in nodes if names %}{% do aliases.extend(dq.select_aliases(node.get('raw_code') or '')) %}{% endfor %}
  {% for name in names %}
    {% for expression, alias in aliases if name in expression and alias not in names and dq.mentions(expression, name) %}
      {% do names.append(alias) %}
    {% endfor %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}


{# Each `expression as alias` of a query, in lower case. It reads brackets four deep. #}
{% macro select_aliases(query) %}
  {% set brackets = namespace(pattern='\\([^()]*\\)') %}
  {% for depth in range(3) %}{% set brackets.pattern = '\\((?:[^()]|' ~ brackets.pattern ~ ')*\\)' %}{% endfor %}
  {% set item = '((?:(?!\\bfrom\\b)[^,()]|' ~ brackets.pattern ~ ')*?)\\bas\\s+["`]?((?<=["`])[^"`]+|\\w+)' %}
  {{ return(modules.re.findall('(?:\\bselect\\b|,|\\breplace\\s*\\(|\\brename\\s*\\()(?=' ~ item ~ ')', modules.re.sub('--.*', '', query | lower))) }}
{% endmacro %}


{% macro mentions(text, name) %}
  {{ return(modules.re.search('(?i)(?<!\\w)' ~ modules.re.escape(name) ~ '(?!\\w)', text) is not none) }}
{% endmacro %}
