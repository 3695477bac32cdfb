{#
  A check is a macro named `rule_<test>` that returns a rule: a dict that dbt turns into a query here, and that the
  gate runs on a batch. Every rule has `expects`, its promise in words.

  A row rule names bad rows, by any of:
    fails           a predicate, which may use a window
    key             expressions whose combination may not repeat
    child, parents  an expression, and a query of one column, `dq_parent`, that must hold its value; `parent` is that column
  and may add:
    among           a predicate: only these rows are judged
    per, select     one failure is a distinct value of `per`, shown as `select`; without them, a row
    counts_when     a predicate on `dq_failing` and `dq_rows`: bad rows count only when it holds

  A measure has instead:
    query           a query of `model` that returns one row for each failure
    rows            an aggregate of that query: how many rows of the table are at fault
    found           an aggregate of that query: what was found, in words, with no value of the data
    whole_table     the gate runs it on the table as it will be, not on the batch alone

  A user's SQL may end in a `--` comment. It goes into SQL through `ended`, and into `expects` through `worded`.
    freshness       it judges the data's age: a replay skips it, and a repeat is still held to it
#}
{% macro failures(model, rule) %}
  {%- if rule.query -%}
    {{ rule.query }}
  {%- else -%}
    select *
    from (
      select
        *
        {%- if rule.counts_when %}, sum(dq_fails) over () as dq_failing, count(*) over () as dq_rows{% endif %}
      from (
        select
          *,
          case
            when {{ rule.fails }}
            {%- if rule.key %} or count(*) over (partition by {{ rule.key | join(', ') }}) > 1{% endif %} then 1
            else 0
          end as dq_fails
        from {{ model }}
      ) dq_marked
    ) dq_counted
    where dq_fails = 1 {%- if rule.counts_when %} and {{ rule.counts_when }}{% endif %}
  {%- endif -%}
{% endmacro %}


{# A user's SQL, safe to follow with more: a line break ends any comment. #}
{% macro ended(sql) %}
  {{ return(sql ~ '\n' if '--' in sql | string else sql) }}
{% endmacro %}


{# A user's SQL for a sentence: on one line, without its comments. A list is joined with commas. #}
{% macro worded(sql) %}
  {% set quoted = "'[^']*'" ~ '|"[^"]*"|`[^`]*`' %}
  {% set gap = '(?:\\s|--[^\\n]*|/\\*.*?\\*/)+' %}
  {% set phrases = [] %}
  {% for item in (sql if sql is sequence and sql is not string else [sql]) %}
    {# The split keeps what is quoted, and gives none for a gap. #}
    {% set words = [] %}
    {% for piece in modules.re.split('(?s)(' ~ quoted ~ ')|' ~ gap, item | string) %}
      {% do words.append(' ' if piece is none else piece) %}
    {% endfor %}
    {% do phrases.append(words | join | replace('\n', ' ') | trim) %}
  {% endfor %}
  {{ return(phrases | join(', ')) }}
{% endmacro %}


{# A row rule that lets a share of the rows fail, if `max_rate` is given. #}
{% macro tolerating(test, max_rate, rule) %}
  {% if max_rate is not none %}
    {% set rate = dq.number_argument(test, 'max_rate', max_rate, 0, 1) %}
    {% do rule.update({
      'counts_when': 'dq_failing > ' ~ max_rate ~ ' * dq_rows',
      'expects': rule.expects ~ ' in all but ' ~ dq.percent(rate) ~ ' of the rows',
    }) %}
  {% endif %}
  {{ return(rule) }}
{% endmacro %}


{# A predicate that is true outside the bounds, and the bounds in words. #}
{% macro bounds(value, low, high, inclusive=true) %}
  {% set outside, words = [], [] %}
  {% if low is not none %}
    {% do outside.append(value ~ (' < ' if inclusive else ' <= ') ~ dq.ended(low)) %}
    {% do words.append(('at least ' if inclusive else 'above ') ~ dq.worded(low)) %}
  {% endif %}
  {% if high is not none %}
    {% do outside.append(value ~ (' > ' if inclusive else ' >= ') ~ dq.ended(high)) %}
    {% do words.append(('at most ' if inclusive else 'below ') ~ dq.worded(high)) %}
  {% endif %}
  {{ return({'outside': outside | join(' or ') or 'false', 'words': words | join(' and ') or 'anything'}) }}
{% endmacro %}


{% macro percent(rate) %}
  {{ return('%g%%' | format(rate * 100)) }}
{% endmacro %}


{# Names for a list of expressions that a query groups by: the column's own where it has one. #}
{% macro aliases(expressions) %}
  {% set names = [] %}
  {% for expression in expressions %}
    {% set name = dq.worded(expression) %}
    {% set plain = modules.re.fullmatch('[^\\W\\d]\\w*|"[^"]+"|`[^`]+`', name) %}
    {% do names.append(name if plain else 'group_' ~ loop.index) %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}


{# The start of a select list: each expression under its alias, with a comma after each. #}
{% macro aliased(expressions) -%}
  {% for alias in dq.aliases(expressions) %}{{ expressions[loop.index0] }} as {{ alias }}, {% endfor %}
{%- endmacro %}
