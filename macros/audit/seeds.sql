{#
  The pre-hook of an audited seed. Under --full-refresh, dbt drops the old table before it opens a transaction,
  and no rollback would bring that back. Any statement in a pre-hook makes dbt open the transaction first.
#}
{% macro begin() %}
  {% do dq.refuse_dbt_v2() %}
  {{ return('select 1') }}
{% endmacro %}
