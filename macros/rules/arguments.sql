{# Checks of a test's arguments. Each error names the test and the argument. #}

{% macro wrong_argument(test, argument, wanted) %}
  {{ exceptions.raise_compiler_error('dq.' ~ test ~ ': `' ~ argument ~ '` ' ~ wanted ~ '.') }}
{% endmacro %}


{% macro text_argument(test, argument, value) %}
  {% if value is not string or not value.strip() %}
    {% set hint = '; put the test under a column' if argument == 'column_name' else '' %}
    {{ dq.wrong_argument(test, argument, 'is required, as text' ~ hint) }}
  {% endif %}
  {{ return(value) }}
{% endmacro %}


{# Text that is SQL, ready to paste. #}
{% macro sql_argument(test, argument, value) %}
  {{ return(dq.ended(dq.text_argument(test, argument, value))) }}
{% endmacro %}


{# One name or a list of them, as a list, each ready to paste. #}
{% macro list_argument(test, argument, value, required=false) %}
  {% set items = [] if value is none else [value] if value is string else value %}
  {% if items is not sequence or items is mapping or items | reject('string') | list or (required and not items) %}
    {{ dq.wrong_argument(test, argument, 'must be a column or a list of columns') }}
  {% endif %}
  {% set ready = [] %}
  {% for item in items %}
    {% do ready.append(dq.ended(item)) %}
  {% endfor %}
  {{ return(ready) }}
{% endmacro %}


{# Text counts, as YAML reads 1e-6 as text and `env_var` returns nothing else. #}
{% macro number_argument(test, argument, value, low=0, high=none) %}
  {% set numeric = modules.re.fullmatch('[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?', value | string) %}
  {% if not numeric or value | float < low or (high is not none and value | float > high) %}
    {% set range = 'of at least ' ~ low if high is none else 'from ' ~ low ~ ' to ' ~ high %}
    {{ dq.wrong_argument(test, argument, 'must be a number ' ~ range ~ ('' if value is none else ', not ' ~ value)) }}
  {% endif %}
  {{ return(value | float) }}
{% endmacro %}


{% macro bound_arguments(test, low_name, low, high_name, high) %}
  {% if low is none and high is none %}
    {{ dq.wrong_argument(test, low_name, 'or `' ~ high_name ~ '` is required') }}
  {% endif %}
  {% for name, value in [(low_name, low), (high_name, high)] %}
    {% if value is boolean or (value is iterable and value is not string) %}
      {{ dq.wrong_argument(test, name, 'must be a number or a SQL expression, not ' ~ value) }}
    {% endif %}
  {% endfor %}
  {% if low is number and high is number and low > high %}
    {{ dq.wrong_argument(test, low_name, 'is above `' ~ high_name ~ '`, so nothing could pass') }}
  {% endif %}
{% endmacro %}
