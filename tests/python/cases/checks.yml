# What the checks mean. test_cases.py explains the format.

counts_as_dbt_counts:
  columns:
    id: {data_type: integer, data_tests: [unique]}
    state: {data_type: varchar, data_tests: [{accepted_values: {arguments: {values: [open, done]}}}]}
  steps:
    - csv: "id,state\n7,open\n7,lost\n7,lost\n8,gone\n8,\n9,done\n,done\n,done\n"
      failures: {unique: 2, accepted_values: 2}
      failing_rows: {unique: 5, accepted_values: 3}

thresholds_and_where:
  columns:
    kind: varchar
    weight:
      data_type: integer
      data_tests: [{not_null: {config: {where: "kind = 'parcel'", warn_if: ">1", error_if: ">2"}}}]
  steps:
    - {csv: "kind,weight\nparcel,\nletter,\nletter,\n", expect: {status: passed, loaded: 3}, failures: {not_null: 1}}
    - {csv: "kind,weight\nparcel,\nparcel,\n", expect: {status: warned, loaded: 2}}
    - {csv: "kind,weight\nparcel,\nparcel,\nparcel,\n", expect: {status: blocked}}

older_yaml_spelling:
  columns:
    state: {data_type: varchar, tests: [{accepted_values: {values: [open], severity: warn}}]}
  steps:
    - {csv: "state\nopen\nshut\n", expect: {status: warned, loaded: 2}, failing_rows: {accepted_values: 1}}

variable_in_an_argument:
  columns:
    qty: {data_type: integer, data_tests: [{dq.accepted_range: {arguments: {max_value: "{{ var('most', 10) }}"}}}]}
  steps:
    - {csv: "qty\n10\n11\n", expect: {status: blocked}, failing_rows: {accepted_range: 1}}

one_test_overrides_the_table:
  dq: &keep {row_failures: quarantine, max_quarantine_rate: 1}
  columns:
    id: {data_type: integer, data_tests: [{not_null: {config: {meta: {dq: {row_failures: fail}}}}}]}
    note: {data_type: varchar, data_tests: [not_null]}
  steps:
    - {csv: "id,note\n1,a\n2,\n", expect: {status: quarantined, loaded: 1}}
    - {csv: "id,note\n3,a\n,b\n", expect: {status: blocked}}

foreign_key:
  dq: *keep
  columns:
    id: integer
    parent: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('other', 'parents')", field: id}}}]}
  steps:
    - {csv: "id,parent\n1,1\n2,9\n3,\n", expect: {status: quarantined, loaded: 2, quarantined: 1}}

reference_is_missing_warn:
  columns:
    parent:
      data_type: integer
      data_tests: [{relationships: {arguments: {to: "source('other', 'absent')", field: id}, config: {severity: warn}}}]
  steps:
    - {csv: "parent\n1\n", expect: {status: warned, loaded: 1}, statuses: {relationships: skipped}}

reference_is_missing_error:
  columns:
    parent: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('other', 'absent')", field: id}}}]}
  steps:
    - {csv: "parent\n1\n", expect: {status: blocked}, says: [absent]}

self_reference:
  dq: *keep
  columns:
    id: integer
    boss: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('s', 'self_reference')", field: id}}}]}
  steps:
    - {csv: "id,boss\n1,\n2,1\n", expect: {status: passed, loaded: 2}}
    - {csv: "id,boss\n3,2\n4,3\n5,99\n", expect: {status: quarantined, loaded: 2, quarantined: 1}}

dbt_utils_spellings:
  dq: *keep
  columns:
    shop: varchar
    till: integer
    net: {data_type: integer, data_tests: [{dbt_utils.accepted_range: {arguments: {min_value: 0, max_value: 100}}}]}
    gross: integer
  data_tests:
    - dbt_utils.expression_is_true: {arguments: {expression: "gross >= net"}}
    - dbt_utils.unique_combination_of_columns: {arguments: {combination_of_columns: [shop, till]}}
  steps:
    - csv: "shop,till,net,gross\nA,1,8,10\nA,2,9,\nA,3,12,10\nA,4,101,200\nB,,1,1\nB,,2,2\n"
      expect: {loaded: 2, quarantined: 4}
      failures: {accepted_range: 1, expression_is_true: 1, unique_combination_of_columns: 1}

the_users_own_test:
  macro: "{% test is_even(model, column_name) %} select * from {{ model }} where {{ column_name }} % 2 = 1 {% endtest %}"
  columns: {n: {data_type: integer, data_tests: [is_even]}}
  steps:
    - {csv: "n\n2\n3\n5\n", expect: {status: blocked}, failures: {is_even: 2}}
    - {csv: "n\n2\n4\n", expect: {status: passed, loaded: 2}, statuses: {is_even: pass}}

awkward_names:
  dq: *keep
  columns:
    order: {data_type: integer, quote: true, data_tests: [unique]}
    Unit Price: {data_type: double, quote: true, data_tests: [not_null]}
    aisle: {data_type: varchar, data_tests: [{accepted_values: {arguments: {values: ["Men''s", Garden]}}}]}
  steps:
    - csv: "order,Unit Price,aisle\n1,2.50,Men's\n2,3.00,Toys\n"
      expect: {loaded: 1, quarantined: 1}
      query: select "order", aisle from {t}
      gives: [[1, "Men's"]]

one_test_raises_the_rest_report:
  columns: {name: {data_type: varchar, data_tests: [not_null]}, n: integer}
  data_tests: [{dq.expression: {arguments: {expression: "cast(name as integer) > 0"}}}]
  steps:
    - csv: "name,n\nbolt,1\n,2\n"
      expect: {status: blocked}
      statuses: {expression: error, not_null: fail}

misspelt_setting:
  dq: {min_row: 5}
  columns: {id: integer}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [min_rows, sources.yml]}

freshness_with_an_offset:
  columns: {seen_at: timestamp}
  data_tests: [{dq.freshness: {arguments: {column: seen_at, max_lag_hours: 2}}}]
  steps:
    - {csv: "seen_at\n2026-03-02T09:15:00+02:00\n", as_of: &ten "2026-03-02T10:00:00+00:00", expect: {status: blocked}}
    - {python: "pd.DataFrame({'seen_at': [None, None]})", as_of: *ten, expect: {status: blocked}}
    - {csv: "seen_at\n2026-02-01 09:00:00\n2099-01-01 00:00:00\n", as_of: *ten, expect: {status: blocked}}
    - csv: "seen_at\n2026-03-02T11:15:00+02:00\n"
      as_of: *ten
      query: select seen_at::varchar from {t}
      gives: [["2026-03-02 09:15:00"]]

the_sources_own_freshness:
  config: {loaded_at_field: seen_at, freshness: {warn_after: {count: 1, period: hour}, error_after: {count: 1, period: day}}}
  columns: {seen_at: timestamp}
  steps:
    - {csv: "seen_at\n2026-02-27 10:00:00\n", as_of: *ten, expect: {status: blocked}}
    - {csv: "seen_at\n2026-03-02 05:00:00\n", as_of: *ten, expect: {status: warned, loaded: 1}}

rates:
  columns:
    id: integer
    email:
      data_type: varchar
      data_tests:
        - dq.null_rate: {arguments: {max_rate: 0.05}}
        - dq.matches: {arguments: {pattern: "[a-z]+@[a-z.]+", max_rate: 0.1}}
  steps:
    - {python: "pd.DataFrame({'id': range(20), 'email': [None, 'x', 'x y@a.b'] + ['a@b.c'] * 17})", expect: {status: passed}}
    - {python: "pd.DataFrame({'id': range(20), 'email': [None] * 2 + ['a@b.c'] * 18})", statuses: {null_rate: fail}}
    - {python: "pd.DataFrame({'id': range(20), 'email': ['x y@a.b'] * 3 + ['a@b.c'] * 17})", statuses: {matches: fail}}

shares_sum_to_one:
  columns: {fossil: double, renewable: double}
  data_tests: [{dq.sums_to: {arguments: {columns: [fossil, renewable], total: 1}}}]
  steps:
    - {csv: "fossil,renewable\n0.7,0.3\n0.6,0.5\n0.9,\n0.1,0.9000001\n", failing_rows: {sums_to: 2}}

year_over_year:
  columns:
    country: varchar
    year: integer
    twh:
      data_type: double
      data_tests: [{dq.change: {arguments: {order_by: year, partition_by: country, max_change: 0.5}, config: {severity: warn}}}]
  steps:
    - csv: "country,year,twh\nA,2002,200\nA,2000,100\nB,2000,900\nA,2001,120\nB,2001,400\n"
      expect: {status: warned, loaded: 5}
      failing_rows: {change: 2}

a_day_is_missing:
  columns: {day: date}
  data_tests: [{dq.row_count: {arguments: {min_rows: 1, partition_by: day}}}]
  steps:
    - {csv: "day\n2026-03-01\n2026-03-03\n", expect: {status: blocked}, says: ["2026-03-02"]}

sensitive_values_stay_out:
  columns:
    card: {data_type: varchar, config: {meta: {dq: {sensitive: true}}}, data_tests: [unique]}
  steps:
    - {csv: "card\nZQ-771204\nZQ-771204\n", expect: {status: blocked}, hides: [ZQ-771204]}
