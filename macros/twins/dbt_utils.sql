{# The row-level tests of dbt-utils, as rules, so that the gate can quarantine by them. dbt runs the real package. #}

{# Each bound has a line of its own, as in the original, so a comment swallows the same in both. #}
{% macro rule_dbt_utils_accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) %}
  {% set or_equal = '=' if inclusive else '' %}
  {% set outside = [] %}
  {% for operator, bound in [('>', min_value), ('<', max_value)] if bound is not none %}
    {% do outside.append(dq.ended('not ' ~ column_name ~ ' ' ~ operator ~ or_equal ~ ' ' ~ bound)) %}
  {% endfor %}
  {{ return({
    'expects': dq.worded(column_name) ~ ' to be ' ~ dq.bounds(column_name, min_value, max_value, inclusive).words,
    'fails': outside | join(' or ') or 'false',
  }) }}
{% endmacro %}


{% macro rule_dbt_utils_expression_is_true(model, expression, column_name=none) %}
  {{ return(dq.rule_expression(model, (dq.ended(column_name) ~ ' ' if column_name else '') ~ expression)) }}
{% endmacro %}


{% macro rule_dbt_utils_not_empty_string(model, column_name, trim_whitespace=true) %}
  {% set column_name = dq.ended(column_name) %}
  {{ return({
    'expects': dq.worded(column_name) ~ ' not to be empty',
    'fails': ('trim(' ~ column_name ~ ')' if trim_whitespace == true else column_name) ~ " = ''",
  }) }}
{% endmacro %}


{% macro rule_dbt_utils_not_accepted_values(model, column_name, values, quote=true) %}
  {% set column_name = dq.ended(column_name) %}
  {{ return({
    'expects': dq.worded(column_name) ~ ' to be none of ' ~ dq.value_words(values, quote),
    'fails': '(' ~ column_name ~ ') in ' ~ dq.value_list(values, quote),
    'per': [column_name],
    'select': column_name ~ ' as value_field',
  }) }}
{% endmacro %}


{# The conditions get no brackets, as in the original, where an `or` in one lets null children fail. #}
{% macro rule_dbt_utils_relationships_where(model, column_name, to, field, from_condition='1=1', to_condition='1=1') %}
  {% set rule = dq.rule_dbt_relationships(model, column_name, to, field) %}
  {% do rule.update({
    'expects': rule.expects ~ (' where ' ~ dq.worded(to_condition) if to_condition != '1=1' else ''),
    'parents': rule.parents ~ ' where ' ~ rule.parent ~ ' is not null and ' ~ dq.ended(to_condition),
    'among': rule.among ~ ' and ' ~ dq.ended(from_condition),
    'select': rule.child ~ ' as id',
  }) %}
  {{ return(rule) }}
{% endmacro %}


{% macro rule_dbt_utils_unique_combination_of_columns(model, combination_of_columns, quote_columns=false) %}
  {% do dq.list_argument('unique_combination_of_columns', 'combination_of_columns', combination_of_columns, true) %}
  {% set key = [] %}
  {% for column in ([combination_of_columns] if combination_of_columns is string else combination_of_columns) %}
    {% set part = adapter.quote(column) if quote_columns else column %}
    {% do key.append(dq.ended(part)) %}
    {# The original writes the columns on one line, so it loses those after a comment. #}
    {% if not dq.worded(part ~ ',').endswith(',') %}
      {% break %}
    {% endif %}
  {% endfor %}
  {{ return({
    'expects': 'each combination of ' ~ dq.worded(key) ~ ' to appear once in the table',
    'key': key,
    'per': key,
    'select': key | join(', '),
  }) }}
{% endmacro %}
