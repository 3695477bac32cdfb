{# The row-level tests of dbt-utils, as rules, so that the gate can quarantine by them. dbt runs the real package. #}

{% macro rule_dbt_utils_accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) %}
  {% set bounds = dq.bounds(column_name, min_value, max_value, inclusive) %}
  {{ return({'expects': column_name ~ ' to be ' ~ bounds.words, 'fails': bounds.outside}) }}
{% endmacro %}


{% macro rule_dbt_utils_expression_is_true(model, expression, column_name=none) %}
  {{ return(dq.rule_expression(model, (column_name ~ ' ' if column_name else '') ~ expression)) }}
{% endmacro %}


{% macro rule_dbt_utils_not_empty_string(model, column_name, trim_whitespace=true) %}
  {{ return({
    'expects': column_name ~ ' not to be empty',
    'fails': ('trim(' ~ column_name ~ ')' if trim_whitespace == true else column_name) ~ " = ''",
  }) }}
{% endmacro %}


{% macro rule_dbt_utils_not_accepted_values(model, column_name, values, quote=true) %}
  {{ return({
    'expects': column_name ~ ' to be none of ' ~ values | join(', ') | truncate(200),
    'fails': '(' ~ column_name ~ ') in ' ~ dq.value_list(values, quote),
    'per': [column_name],
    'select': column_name ~ ' as value_field',
  }) }}
{% endmacro %}


{# The conditions get no brackets, as in the original, where an `or` in one lets null children fail. #}
{% macro rule_dbt_utils_relationships_where(model, column_name, to, field, from_condition='1=1', to_condition='1=1') %}
  {% set rule = dq.rule_dbt_relationships(model, column_name, to, field) %}
  {% do rule.update({
    'expects': rule.expects ~ (' where ' ~ to_condition if to_condition != '1=1' else ''),
    'parents': rule.parents ~ ' where ' ~ field ~ ' is not null and ' ~ to_condition ~ '\n',
    'among': rule.among ~ ' and ' ~ from_condition,
    'select': column_name ~ ' as id',
  }) %}
  {{ return(rule) }}
{% endmacro %}


{% macro rule_dbt_utils_unique_combination_of_columns(model, combination_of_columns, quote_columns=false) %}
  {% set key = [] %}
  {% for column in dq.list_argument('unique_combination_of_columns', 'combination_of_columns', combination_of_columns, true) %}
    {% do key.append(adapter.quote(column) if quote_columns else column) %}
  {% endfor %}
  {{ return({
    'expects': 'each combination of ' ~ key | join(', ') ~ ' to appear once in the table',
    'key': key,
    'per': key,
    'select': key | join(', '),
  }) }}
{% endmacro %}
