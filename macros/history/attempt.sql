{#
  What `action(*arguments)` returns, or none if it raises. Jinja has no `try`. But `is sequence` swallows any error
  while it takes a length, and taking a loop's length runs the loop's filter on the items that are left.
#}
{% macro attempt(action, arguments) %}
  {% set returned = [] %}
  {% for first in [true, false] if first or returned.append(action(*arguments)) %}
    {% do loop is sequence %}
  {% endfor %}
  {{ return(returned[0] if returned else none) }}
{% endmacro %}
