{# A test node's short name and the columns that it is about. #}
{% macro subject(node) %}
  {% set metadata = node.get('test_metadata') or {} %}
  {% set arguments = metadata.get('kwargs') or {} %}
  {% set named = arguments.get('column_name') or arguments.get('column') or arguments.get('columns')
    or arguments.get('combination_of_columns') or [] %}
  {% set columns = [] %}
  {% for column in (named if named is sequence and named is not string else [named]) %}
    {% do columns.append(modules.re.sub('^["`](.*)["`]$', '\\1', column | string)) %}
  {% endfor %}
  {{ return({'test': metadata.get('name') or 'singular', 'columns': columns}) }}
{% endmacro %}


{#
  The history's `check_id` of each test node of one table, by unique_id. dbt's own name changes with the arguments;
  this one says only what is tested, so it outlives an edit of a threshold, also of a number inside an expression.
#}
{% macro check_ids(nodes) %}
  {% set ids, taken = {}, {} %}
  {% for node in nodes | sort(attribute='config.severity,name,unique_id') %}
    {% set subject = dq.subject(node) %}
    {% set arguments = (node.get('test_metadata') or {}).get('kwargs') or {} %}
    {% set scope = [node.config.get('where')] %}
    {% for argument in ['expression', 'to', 'group_by', 'partition_by'] %}
      {% do scope.append(arguments.get(argument)) %}
    {% endfor %}
    {% set shape = modules.re.sub('\\b\\d[\\d._]*|[\\s=-]', '', scope | select | join('|')) %}
    {% set id = node.name if subject.test == 'singular' else
      ([subject.test] + subject.columns) | join('.') ~ ('~' ~ local_md5(shape)[:6] if shape else '') %}
    {% do taken.update({id: taken.get(id, 0) + 1}) %}
    {% do ids.update({node.unique_id: id ~ ('#' ~ taken[id] if taken[id] > 1 else '')}) %}
  {% endfor %}
  {{ return(ids) }}
{% endmacro %}
