# Where rules meet each other. test_cases.py explains the format.

a_rejection_cascades:
  dq: &keep {row_failures: quarantine, max_quarantine_rate: 1}
  columns:
    id: integer
    boss: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('s', 'a_rejection_cascades')", field: id}}}]}
    name: {data_type: varchar, data_tests: [not_null]}
  steps:
    - csv: "id,boss,name\n1,,a\n2,1,\n3,2,c\n4,3,d\n5,1,e\n"
      expect: {loaded: 2}
      reasons: [not_null(name), relationships(boss), relationships(boss)]
    - python: "[{'id': n, 'boss': n - 1, 'name': 'x'} for n in range(100, 5000)] + [{'id': 6, 'boss': 5, 'name': 'f'}]"
      expect: {loaded: 1, quarantined: 4900}

a_rejected_update_keeps_its_unique_value:
  dq: {<<: *keep, load: merge, key: [id]}
  columns: {id: integer, badge: {data_type: varchar, data_tests: [unique]}, name: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {csv: "id,badge,name\n1,red,a\n2,blue,b\n"}
    - csv: "id,badge,name\n1,green,\n2,red,b\n3,pink,c\n"
      reasons: [not_null(name), unique(badge)]
      query: select id, badge from {t} order by 1
      gives: [[1, red], [2, blue], [3, pink]]

a_kept_version_keeps_its_unique_value:
  dq: {<<: *keep, load: replace, key: [id]}
  columns: {id: integer, badge: {data_type: varchar, data_tests: [unique]}, name: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {csv: "id,badge,name\n1,red,a\n"}
    - csv: "id,badge,name\n1,green,\n2,red,b\n3,pink,c\n"
      query: select id, badge from {t} order by 1
      gives: [[1, red], [3, pink]]

a_malformed_line_erases_nothing:
  dq: {<<: *keep, load: replace, key: [id]}
  columns: {id: integer, state: varchar}
  steps:
    - {csv: "id,state\n1,open\n2,open\n3,open\n4,open\n"}
    - csv: "id,state\n1,done\n2,do,ne\n3,done\n"
      query: &states select id, state from {t} order by 1
      gives: [[1, done], [2, open], [3, done], [4, open]]
    - {csv: "id,state\n1,new\n2x,new\n3,new\n4,new\n", query: *states, gives: [[1, new], [2, open], [3, new], [4, new]]}

old_faults_block_nothing:
  columns:
    id: {data_type: integer, data_tests: [unique, not_null]}
    day: date
    n: {data_type: integer, data_tests: [{dq.change: {arguments: {order_by: day, max_change: 0.5}}}]}
  data_tests: [{dq.row_count: {arguments: {min_rows: 1, partition_by: day}}}]
  steps:
    - before: create table {t} as from (values (1, date '2026-03-01', 1), (1, '2026-03-03', 100), (null, '2026-03-04', 100)) v(id, day, n)
      csv: "id,day,n\n2,2026-03-05,110\n"
      expect: {status: passed}
    - {csv: "id,day,n\n3,2026-03-07,900\n", statuses: {row_count: fail, change: fail}, failures: {row_count: 1, change: 1}}

a_partly_deleted_batch_lands_once:
  dq: *keep
  columns: {id: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {csv: &three "id,state\n1,a\n2,b\n3,\n4,d,x\n", expect: {loaded: 2, quarantined: 2}}
    - {csv: *three, expect: {status: already_loaded}}
    - {before: "delete from {t} where id = 1", csv: *three, expect: {loaded: 2}, opens: 0, query: *states, gives: [[1, a], [2, b]]}
    - {csv: *three, expect: {status: already_loaded}}

a_repeat_is_known_after_the_hash_changed:
  columns: {id: integer}
  steps:
    - {csv: "id\n1\n2\n"}
    - before: update dq.runs set fingerprint = 'older-hash' where table_name = 's.a_repeat_is_known_after_the_hash_changed'
      csv: "id\n2\n1\n"
      expect: {status: already_loaded}
    - {csv: "id\n2\n3\n", expect: {status: passed}}

equal_pairs_are_not_a_repeat:
  columns: {id: integer}
  steps:
    - {csv: "id\n1\n1\n"}
    - {csv: "id\n2\n2\n", expect: {status: passed}}
    - {python: "pd.DataFrame({'id': [2, 2]})", expect: {status: already_loaded}}

a_batch_id_names_one_batch:
  columns: {id: integer}
  steps:
    - {csv: "id\n1\n", batch_id: monday, as_of: "2026-03-02T08:00:00+00:00"}
    - {csv: "id\n1\n", batch_id: monday, as_of: "2026-03-09T08:00:00+00:00", expect: {status: already_loaded}}
    - {csv: "id\n2\n", batch_id: monday, expect: {status: blocked}, says: [new batch_id]}

superseded_rows_never_block:
  dq: {load: merge, key: [id], newer_by: version}
  columns: {id: integer, version: integer, state: {data_type: varchar, data_tests: [not_null]}}
  data_tests: [{dq.aggregate: {arguments: {expression: max(version), min_value: 1}}}]
  steps:
    - {csv: "id,version,state\n1,1,\n1,3,new\n", expect: {status: quarantined, loaded: 1}, opens: 0, says: [1 superseded]}
    - {csv: "id,version,state\n1,2,old\n", expect: {status: quarantined, loaded: 0}, opens: 0}
    - {csv: "id,version,state\n1,3,tie\n", query: *states, gives: [[1, tie]]}
    - {csv: "id,version,state\n2,,none\n", expect: {status: blocked}, statuses: {key: fail}}

an_absent_column_is_judged_as_it_will_be:
  dq: {load: merge, key: [id]}
  columns: {id: integer, n: integer, email: {data_type: varchar, data_tests: [not_null], config: {meta: {dq: {optional: true}}}}}
  steps:
    - {csv: "id,n,email\n1,1,a@example.com\n"}
    - {csv: "id,n\n1,2\n", expect: {status: passed}}
    - {csv: "id,n\n2,2\n", statuses: {not_null: fail}}

a_rate_is_never_quarantined:
  dq: *keep
  columns: {n: {data_type: integer, data_tests: [{dq.accepted_range: {arguments: {min_value: 0, max_rate: 0.25}}}]}}
  steps:
    - {csv: "n\n-1\n1\n2\n3\n", expect: {status: passed, loaded: 4}, failing_rows: {accepted_range: 1}, failures: {accepted_range: 0}}
    - {csv: "n\n-1\n-2\n2\n3\n", expect: {status: blocked}, says: [2 of 4]}

totals_reconcile:
  columns: {id: integer}
  data_tests: [{dq.reconciles: {arguments: {expression: count(*), to: "source('other', 'parents')", group_by: id}}}]
  steps:
    - {csv: "id\n1\n2\n", expect: {status: blocked}, says: ["id='3'"]}
    - {csv: "id\n1\n2\n3\n", expect: {status: passed}}
    - {csv: "id\n3\n", expect: {status: blocked}}

many_rows_confirm_keys_by_value:
  dq: *keep
  columns: {a: varchar, b: integer}
  data_tests: [{dq.grain: {arguments: {columns: [a, b]}}}]
  steps:
    - python: "pd.DataFrame({'a': [str(n // 2) for n in range(90000)] + ['7', None], 'b': [0, 1] * 45001})"
      failing_rows: {grain: 3}

too_many_rows:
  dq: {max_rows: 1}
  columns: {id: integer}
  steps:
    - {csv: "id\n1\n2\n", statuses: {volume: fail}, says: [max_rows]}

an_empty_batch_may_be_allowed:
  dq: {min_rows: 0}
  columns: {id: {data_type: integer, data_tests: [unique]}, n: null}
  steps:
    - {python: "[]", expect: {status: passed, rows: 0}}
    - {python: "[]", expect: {status: passed}}
    - {csv: "id,n\n1,2\n", query: "select n from {t}", gives: [[2]]}

freshness_of_the_load_itself:
  config: {loaded_at_field: _loaded_at, freshness: {error_after: {count: 1, period: hour}}}
  columns: {id: integer, _loaded_at: timestamptz}
  steps:
    - {csv: "id\n1\n", expect: {status: passed}, statuses: {source_freshness: pass}}

a_missing_column_leaves_the_rest_reported:
  columns: {a: {data_type: integer, data_tests: [not_null]}, b: {data_type: integer, data_tests: [unique]}}
  steps:
    - {csv: "b\n1\n1\n", statuses: {schema: fail, not_null: skipped, unique: fail}}

text_in_an_untyped_number:
  columns: {n: {data_tests: [{dq.accepted_range: {arguments: {min_value: 0}}}]}}
  steps:
    - {csv: "n\n1\nmany\n", expect: {status: blocked}, says: [data_type]}

a_sensitive_value_stays_out_of_errors:
  dq: *keep
  columns: {card: {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}, n: {data_type: integer, data_tests: [not_null]}}
  data_tests:
    - dq.expression: {arguments: {expression: "cast(card as integer) > 0"}}
    - dq.aggregate: {arguments: {expression: count(*), min_value: 5, group_by: card}}
  steps:
    - {csv: "card,n\nZQ-1,\nZQ-2,1\nZQ-3,1,x\n", statuses: {expression: error, aggregate: fail}, hides: [ZQ-]}

a_test_of_an_unknown_column:
  columns: {id: integer}
  data_tests: [{dq.expression: {arguments: {expression: "idd > 0"}}}]
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [idd, sources.yml]}

a_field_that_the_parent_lacks:
  columns: {code: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('other', 'parents')", field: code}}}]}}
  steps:
    - {csv: "code\n1\n", raises: ContractError, says: [code]}

a_misspelt_reference:
  columns: {id: {data_tests: [{relationships: {arguments: {to: "ref('parnets')", field: id}}}]}}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [ref(), sources.yml]}

a_test_that_does_not_exist:
  columns: {id: {data_tests: [{matches: {arguments: {pattern: x}}}]}}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [dq.matches]}

a_bad_pattern:
  columns: {id: {data_type: varchar, data_tests: [{dq.matches: {arguments: {pattern: "(a"}}}]}}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [sources.yml]}

a_misspelt_argument:
  columns: {id: {data_tests: [{dq.accepted_range: {arguments: {minimum: 0}}}]}}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [minimum, sources.yml]}

merge_without_a_key:
  dq: {load: merge}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [needs `key`]}

newer_by_without_merge:
  dq: {newer_by: id}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: ["needs `load: merge`"]}

a_setting_of_the_wrong_kind:
  dq: {max_quarantine_rate: 10}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [from 0 to 1]}

a_setting_in_the_wrong_place:
  dq: {sensitive: true}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [belongs on a column]}

an_impossible_band:
  dq: {min_rows: 5, max_rows: 4}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [above `max_rows`]}

credentials_in_the_uri:
  dq: {quarantine_uri: "s3://key:secret@bucket/x"}
  steps:
    - {csv: "id\n1\n", raises: ContractError, says: [AWS_]}

an_own_test_reads_another_table:
  dq: *keep
  macro: >
    {% test is_known(model, column_name) %}
    {% set top = run_query('select max(id) from ' ~ target.database ~ '.other.parents')[0][0] if execute else 0 %}
    select * from {{ model }} where {{ column_name }} > {{ top }} {% endtest %}
  columns: {n: {data_type: integer, data_tests: [is_known, {accepted_values: {arguments: {values: [1, 4]}}}]}}
  steps:
    - {csv: "n\n1\n4\n9\n", expect: {status: blocked}, failures: {is_known: 1}}

a_merge_leaves_defaults_and_generated_columns_to_the_table:
  not_on: [postgres, ducklake]
  dq: {load: merge, key: [id]}
  columns: {id: integer, n: integer}
  steps:
    - before: >
        create table {t} (id int primary key, n int, kind varchar not null default 'new', twice int as (n * 2));
        insert into {t} values (1, 1, 'old')
      csv: "id,n\n1,5\n2,6\n"
      query: select id, kind, twice from {t} order by 1
      gives: [[1, old, 10], [2, new, 12]]

staff:
  columns: {email: &secret {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}, salary: {<<: *secret, data_type: integer}}
  steps:
    - {csv: "email,salary\nZQ@example.com,many\n", expect: {status: blocked}, hides: [ZQ@, many]}

another_tables_sensitive_values_stay_out:
  not_on: [postgres]
  columns: {id: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('s', 'staff')", field: email}}}]}}
  data_tests: [{dq.reconciles: {arguments: {expression: max(id), to: "source('s', 'staff')", to_expression: max(salary)}}}]
  steps:
    - before: create table raw.staff as select 'ZQ@example.com' as email, 777002 as salary
      csv: "id\n1\n"
      statuses: {relationships: error, reconciles: fail}
      hides: [ZQ@, "777002"]

many_skips_read_as_one:
  columns: {a: {data_tests: [not_null, unique]}, b: {data_tests: [not_null]}}
  steps:
    - {csv: "", says: ["SKIPPED 3 checks"]}

a_row_whose_cells_have_moved_shows_no_value:
  columns:
    name: &secret_text {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}
    tier: {data_type: varchar, data_tests: [{accepted_values: {arguments: {values: [a]}}}]}
    pin: {<<: *secret_text, data_type: integer}
  steps:
    - {csv: "name,tier,pin\nSmith, ZQ-Jo,a\nAmy,gold,1\n", expect: {status: blocked}, hides: [ZQ-Jo], says: [gold]}
