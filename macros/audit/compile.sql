{#
  A test's SQL and arguments, rendered inside a hook. dbt compiles a test only when its turn comes, and a hook's own
  `ref` refuses whatever the hook's model doesn't read.
#}

{% macro compile_test(test) %}
  {% set ctes = {} %}
  {% set arguments = dq.test_arguments(test, test.test_metadata.kwargs, ctes) if test.get('test_metadata') else {} %}
  {% set body = dq.as_node(test, ctes, {'_dbt_generic_test_kwargs': arguments}, render, [test.raw_code]) %}
  {% if not ctes %}{{ return(body) }}{% endif %}
  {% set query %}
    with {{ ctes.values() | join(', ') }}
    select * from ({{ body }}
    ) dq_test
  {% endset %}
  {{ return(query) }}
{% endmacro %}


{% macro test_arguments(test, unrendered, ctes) %}
  {% set arguments = dict(unrendered) %}
  {% for name, value in unrendered.items() if name != 'column_name' and modules.re.search('[{(]', value | string) %}
    {# dbt's `get_where_subquery` reads the test's `where` from `config`. #}
    {% do arguments.update({name: dq.as_node(test, ctes, {'config': test.config}, dq.rendered_value, [value])}) %}
  {% endfor %}
  {{ return(arguments) }}
{% endmacro %}


{# As dbt renders an argument: a lone expression keeps its type, and a bare call needs no braces. #}
{% macro rendered_value(value) %}
  {% set parts = [] %}
  {% if value is mapping %}
    {% for key, item in value.items() %}{% do parts.append((key, dq.rendered_value(item))) %}{% endfor %}
    {{ return(dict(parts)) }}
  {% elif value is sequence and value is not string %}
    {% for item in value %}{% do parts.append(dq.rendered_value(item)) %}{% endfor %}
    {{ return(parts) }}
  {% elif value is not string %}
    {{ return(value) }}
  {% endif %}
  {% set lone = modules.re.fullmatch('\\s*((?:env_var|ref|var|source|doc)\\s*\\(.+\\))\\s*', value)
    or modules.re.fullmatch('(?s)\\{\\{-?((?:(?!\\{\\{).)*?)-?\\}\\}\\n?', value) %}
  {% if not lone %}{{ return(render(value)) }}{% endif %}
  {% do render('{% do dq_scope.update({"value": (' ~ lone.group(1) ~ ')}) %}') %}
  {{ return(context.dq_scope.value) }}
{% endmacro %}


{# Calls `action` while every macro sees the `ref` and `model` of another node, and these other names. #}
{% macro as_node(node, ctes, names, action, arguments) %}
  {% do names.update({'ref': dq.node_ref, 'model': node, 'dq_scope': {'node': node, 'ctes': ctes}}) %}
  {% set saved = {} %}
  {% for name in names %}{% do saved.update({name: context.get(name)}) %}{% endfor %}
  {% do context.update(names) %}
  {% set value = action(*arguments) %}
  {% do context.update(saved) %}
  {{ return(value) }}
{% endmacro %}


{% macro node_ref() %}
  {% set scope, version = context.dq_scope, kwargs.get('version', kwargs.get('v')) %}
  {% for id in scope.node.depends_on.nodes if id in graph.nodes %}
    {% set node = graph.nodes[id] %}
    {% if node.name == varargs[-1] and (varargs | length == 1 or node.package_name == varargs[0])
      and node.get('version') | string == (node.get('latest_version') if version is none else version) | string %}
      {% if node.config.materialized == 'ephemeral' %}{{ return(dq.ephemeral_relation(node, scope.ctes)) }}{% endif %}
      {{ return(dq.built_relation(node) or api.Relation.create(node.database, node.schema, node.alias)) }}
    {% endif %}
  {% endfor %}
  {{ exceptions.raise_compiler_error(scope.node.name ~ ' calls ref(' ~ varargs | join(', ') ~ ') where dbt cannot see it.'
    ~ ' Name it in a `depends_on` comment at the top of ' ~ scope.node.original_file_path ~ '.') }}
{% endmacro %}


{# Adds an ephemeral model to `ctes`. If it is part of the audited model, dbt has compiled it already, after its own parents. #}
{% macro ephemeral_relation(node, ctes) %}
  {% set compiled = context.get('dq_audited', {}).get('ctes', []) %}
  {% if node.unique_id in compiled | map(attribute='id') %}
    {% for cte in compiled %}{% do ctes.setdefault(cte.id, cte.sql) %}{% endfor %}
  {% elif node.unique_id not in ctes %}
    {% set query = dq.as_node(node, ctes, {'config': builtins.config}, render, [node.raw_code]) %}
    {% do ctes.update({node.unique_id: '__dbt__cte__' ~ modules.re.sub('\\W', '_', node.unique_id) ~ ' as (' ~ query ~ '\n)'}) %}
  {% endif %}
  {% set name = ctes[node.unique_id].split(' as (')[0] | trim %}
  {{ return(api.Relation.create(identifier=name, type='cte').quote(identifier=false)) }}
{% endmacro %}


{# Where a node's rows are now, which under --defer may be another environment. None if it was never built. #}
{% macro built_relation(node) %}
  {% set deferred = node.get('defer_relation') if invocation_args_dict.get('defer') %}
  {% set here = node.unique_id in selected_resources
    or (adapter.get_relation(node.database, node.schema, node.alias) and not (deferred and invocation_args_dict.get('favor_state'))) %}
  {% set place = node if here else deferred %}
  {{ return(api.Relation.create(place.database, place.schema, place.alias) if place else none) }}
{% endmacro %}
