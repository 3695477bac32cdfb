{# Under which names a model's SQL passes its columns on. Where that is in doubt, it gives a name too many. #}

{# Pairs of an expression and a name that its values may take, in lower case. #}
{% macro select_aliases(query) %}
  {% set re = modules.re %}
  {% set unread = '--.*|/\\*[\\s\\S]*?\\*/|\\{#[\\s\\S]*?#\\}|\\{%[\\s\\S]*?%\\}' %}
  {% set tokens = re.findall(unread ~ '|(\'[^\']*\'|"[^"]*"|`[^`]*`|\\w+|::|\\S)', query | lower) | select | list %}
  {% set pairs = [] %}
  {% for lists in dq.select_lists(tokens) %}
    {% for items in lists %}
      {% for item in items %}
        {% set names = dq.item_names(item) %}
        {# A union's later branches take the names of its first, by position. #}
        {% if items is not sameas lists[0] %}
          {% for first in ([lists[0][loop.index0]] if items | length == lists[0] | length else lists[0]) %}
            {% do names.extend(dq.item_names(first)) %}
          {% endfor %}
        {% endif %}
        {% for name in names if item != [name] %}{% do pairs.append((item | join(' '), name)) %}{% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}

  {# `with t(a, b) as (`, `(...) as t(a, b)` and `unpivot` name columns away from their expressions. #}
  {% set text, listed = tokens | join(' '), '\\( ((?:(?:\\w+|"[^"]*") (?:, )?)+)\\)' %}
  {% set keyword = '(?:select|from|join|on|using|where|having|qualify|and|or|not|in|when|then|else|over|filter|as)\\b' %}
  {% set forms = [listed ~ ' as \\(', '\\) (?:as )?(?!' ~ keyword ~ ')\\w+ ' ~ listed] %}
  {% for form in forms + (['unpivot [\\w ]*\\( (\\S+) for', 'into name \\S+ values? (\\S+)'] if 'unpivot' in tokens else []) %}
    {% for names in re.findall(form, text) %}
      {% for name in names.split(',') %}{% do pairs.append((text, name.strip(' "'))) %}{% endfor %}
    {% endfor %}
  {% endfor %}
  {{ return(pairs) }}
{% endmacro %}


{# For each query or subquery, its branches' select lists. A list's item is its tokens. #}
{% macro select_lists(tokens) %}
  {% set tokens, found, open = ['('] + tokens + [')', ''], [], [] %}
  {% for token in tokens %}
    {% set at, inner = loop.index0, open[-1] if open else {} %}
    {% set ends = token in [')', ']', '}', 'select', 'from', 'where', 'union'] and tokens[at - 1:at + 1] != ['distinct', 'from'] %}
    {% if inner.get('start') and (ends or token == ',') %}
      {% if at > inner.start %}{% do inner.lists[-1].append(tokens[inner.start:at]) %}{% endif %}
      {% do inner.update({'start': none if ends else at + 1}) %}
    {% endif %}
    {% if token in ['(', '[', '{'] %}
      {% set renames = tokens[at - 1] in ['replace', 'rename'] %}
      {% do open.append({'after': tokens[at - 1], 'lists': [[]] if renames else [], 'start': at + 1 if renames else none}) %}
    {% elif token == 'select' and open %}
      {% do inner.lists.append([]) %}
      {% do inner.update({'start': at + 1}) %}
    {% elif token in [')', ']', '}'] and open %}
      {% do open.pop() %}
      {% if open and (inner.after in ['union', 'all', 'distinct'] or tokens[at + 1] == 'union') and not open[-1].start %}
        {% do open[-1].lists.extend(inner.lists) %}
      {% else %}
        {% do found.append(inner.lists) %}
      {% endif %}
    {% endif %}
  {% endfor %}
  {# Jinja's branches can leave a bracket open. #}
  {{ return(found + open | map(attribute='lists') | list) }}
{% endmacro %}


{# `x as name`, `x name` and `name: x`. With no alias, DuckDB names a column by its expression. #}
{% macro item_names(item) %}
  {% set item = item[1:] if item[0] == 'distinct' and item[1:] else item %}
  {% set names = [item[0] if item[1:2] == [':'] else item | join if item[-1] == ')' else item[-1]] %}
  {# Jinja's branches can give one item several. The `as` of a cast is followed by a bracket. #}
  {% do names.extend(modules.re.findall('\\bas ("[^"]*"|\\w+)(?= [^(),]|$)', item | join(' '))) %}
  {% set bare = [] %}
  {% for name in names | unique if modules.re.search('\\w', name) %}{% do bare.append(name.strip('"`\'')) %}{% endfor %}
  {{ return(bare) }}
{% endmacro %}
