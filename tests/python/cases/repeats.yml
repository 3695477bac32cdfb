# A batch is known by its values as they arrived, and lands once. test_cases.py explains the format.

dicts_and_then_a_file_with_a_misfit:
  dq: &keep {row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: integer, amount: "decimal(9,2)", day: date, paid: boolean}
  steps:
    - python: |
        [{'id': 1, 'amount': 9.5, 'day': dt.date(2026, 3, 1), 'paid': True},
         {'id': 2, 'amount': 'many', 'day': None, 'paid': False}]
      expect: {loaded: 1, quarantined: 1}
    - csv: &file "paid,id,amount,day\nFalse,2,many,NA\ntrue,1,9.50,2026-03-01\n"
      expect: {status: already_loaded}
      query: &count select count(*) from {t}
      gives: [[1]]
    - {before: "delete from {t}", csv: *file, expect: {loaded: 1}, opens: 0, query: *count, gives: [[1]]}

a_null_and_then_no_key:
  columns: {id: integer, note: &optional {data_type: varchar, config: {meta: {dq: {optional: true}}}}}
  steps:
    - python: "[{'id': 1, 'note': None}]"
    - {python: "[{'id': 1}]", expect: {status: already_loaded}, query: *count, gives: [[1]]}

a_null_erases_what_no_key_kept:
  dq: {load: merge, key: [id]}
  columns: {id: integer, note: *optional}
  steps:
    - python: "[{'id': 1, 'note': 'old'}]"
    - {python: "[{'id': 1}]", query: &note "select note from {t}", gives: [[old]]}
    - {python: "[{'id': 1, 'note': None}]", expect: {status: passed}, query: *note, gives: [[null]]}

text_that_only_looks_the_same_is_new:
  dq: {load: merge, key: [id]}
  columns: {id: integer, note: varchar}
  steps:
    - csv: "id,note\n1,1.1\n"
    - {csv: "id,note\n1,1.10\n", query: *note, gives: [["1.10"]]}
    - {csv: "id,note\n1,\n", query: *note, gives: [[null]]}
    - {csv: "id,note\n1,NA\n", query: *note, gives: [[NA]]}

long_numbers_that_differ_are_new:
  columns: {id: bigint}
  steps:
    - python: "[{'id': 9007199254740992}]"
    - {python: "[{'id': 9007199254740993}]", expect: {status: passed}}
    - {csv: "id\n9007199254740993\n", expect: {status: already_loaded}}

a_late_retry_of_a_merge:
  dq: {load: merge, key: [id]}
  columns: &states {id: integer, state: varchar}
  steps:
    - {csv: &monday "id,state\n1,open\n2,open\n", batch_id: mon}
    - {csv: &tuesday "id,state\n1,done\n", batch_id: tue}
    - csv: *monday
      batch_id: mon
      expect: {status: already_loaded}
      query: &all select id, state from {t} order by 1
      gives: &merged [[1, done], [2, open]]
    - {before: "delete from {t} where id = 2", csv: *monday, batch_id: mon, opens: 0, query: *all, gives: *merged}
    - {before: "delete from {t}", csv: *monday, batch_id: mon, expect: {loaded: 2}}
    - {csv: *tuesday, batch_id: tue, query: *all, gives: *merged}

a_late_retry_of_a_snapshot:
  dq: {load: replace, min_rows: 0}
  columns: *states
  steps:
    - {csv: "id,state\n", batch_id: sun}
    - {csv: *monday, batch_id: mon}
    - {csv: *tuesday, batch_id: tue}
    - {csv: *monday, batch_id: mon, expect: {status: already_loaded}, query: *all, gives: &last [[1, done]]}
    - {csv: "id,state\n", batch_id: sun, expect: {status: already_loaded}, query: *all, gives: *last}
    - {before: "drop table {t}", csv: *monday, batch_id: mon, expect: {loaded: 2}}
    - {csv: *tuesday, batch_id: tue, query: *all, gives: *last}

an_erased_row_does_not_come_back_by_accident:
  columns: *states
  steps:
    - {csv: *monday, batch_id: feb, as_of: "2026-02-02T08:00:00+00:00"}
    - before: delete from {t} where id = 1
      csv: *monday
      as_of: &march "2026-03-02T08:00:00+00:00"
      statuses: {repeat: fail}
      says: [batch_id feb]
      query: *count
      gives: [[1]]
    - {csv: *monday, batch_id: feb, as_of: *march, query: *count, gives: [[2]]}
    - {csv: *monday, as_of: *march, statuses: {repeat: fail}}

a_snapshot_supersedes_earlier_rejects:
  dq: {<<: *keep, load: replace}
  columns: &checked {id: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {csv: "id,state\n1,a\n2,\n3,x,y\n", opens: 2}
    - {csv: "id,state\n1,b\n2,\n", opens: -1, says: [2 earlier rejected rows]}
    - {csv: "id,state\n1,c\n2,c\n", opens: -1}

a_landed_version_supersedes_earlier_rejects:
  dq: {<<: *keep, load: merge, key: [id]}
  columns: *checked
  steps:
    - {csv: "id,state\n1,\n2,\n3,a\n", opens: 2}
    - {csv: "id,state\n1,b\n", opens: -1, reasons: [not_null(state)]}

only_a_version_that_lands_supersedes:
  dq: {<<: *keep, load: merge, key: [id], newer_by: version}
  columns: {id: integer, version: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - csv: "id,version,state\n1,1,first\n1,2,good\n1,3,\n1,4,\n2,1,good\n2,,unknown\n3,1,good\n3,2,tie\n3,2,other\n"
      expect: {loaded: 3, quarantined: 6, superseded: 1}
      opens: 5
      query: *all
      gives: [[1, good], [2, good], [3, good]]
    - {csv: "id,version,state\n1,3,newer\n", opens: -1}

many_bad_versions_of_one_key:
  dq: {<<: *keep, load: merge, key: [id], newer_by: version}
  columns: {id: integer, version: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - python: "[{'id': 1, 'version': n, 'state': 'good' if n < 3 else None} for n in range(5000)]"
      expect: {loaded: 1, superseded: 2}
      opens: 4997
      query: select version from {t}
      gives: [[2]]

an_apostrophe_in_a_comment:
  columns: {id: integer, kind: varchar, card: {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}}
  data_tests:
    - dq.expression:
        arguments: {expression: "true -- refunds don't count\n and count(*) over () > 1 and kind <> 'x'"}
        config: {where: "kind = 'sale'"}
    - dq.aggregate:
        arguments: {expression: "0 -- it's hidden\n + max(cast(card as integer)) + length('a')", min_value: 0}
  steps:
    - csv: "id,kind,card\n1,sale,ZQ-1\n2,refund,ZQ-2\n"
      statuses: {expression: fail, aggregate: error}
      hides: [ZQ-]

a_test_of_the_whole_row_hides_sensitive_values:
  not_on: [postgres]
  columns: {id: integer, card: {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}}
  data_tests:
    - dq.expression: {arguments: {expression: "cast(#3 || #2 as integer) > 0"}}
    - dq.expression: {arguments: {expression: "cast(columns('^c') as integer) > 0"}}
    - dq.aggregate: {arguments: {expression: "max(cast(to_json(a_test_of_the_whole_row_hides_sensitive_values) as integer))", min_value: 0}}
  steps:
    - {csv: "id,card\n1,ZQ-1\n", statuses: {expression: error, aggregate: error}, hides: [ZQ-]}

a_name_in_a_string_is_no_table:
  columns: {note: varchar}
  data_tests: [{dq.aggregate: {arguments: {expression: "count(*) filter (where note = '_dq_model _dq_clock')", min_value: 1}}}]
  steps:
    - {csv: "note\n_dq_model _dq_clock\n", expect: {status: passed}}

a_subquery_of_its_own_table_sees_it_as_it_will_be:
  columns: {id: integer, boss: integer}
  data_tests:
    - dq.expression: {arguments: {expression: "boss in (select a_subquery_of_its_own_table_sees_it_as_it_will_be.id from raw.a_subquery_of_its_own_table_sees_it_as_it_will_be)"}}
  steps:
    - {csv: "id,boss\n1,1\n2,1\n", expect: {status: passed}}
    - {csv: "id,boss\n3,4\n4,2\n5,9\n", failing_rows: {expression: 1}}

a_filter_that_reads_its_own_table_sees_it_as_it_will_be:
  columns:
    day: integer
    n:
      data_type: integer
      data_tests:
        - not_null: {config: {where: &newest_day "day = (select max(day) from raw.a_filter_that_reads_its_own_table_sees_it_as_it_will_be)"}}
        - dq.null_rate: {arguments: {max_rate: 0}, config: {where: *newest_day}}
        - dq.accepted_range: {arguments: {min_value: 0, max_rate: 0.1}, config: {where: *newest_day}}
  steps:
    - {csv: "day,n\n0,\n1,1\n", expect: {status: passed}}
    - {csv: "day,n\n1,5\n2,\n2,-1\n", statuses: {not_null: fail, null_rate: fail, accepted_range: fail}, says: [1 of 2 rows bad]}

a_fail_calc_hides_sensitive_values:
  columns: {id: integer, card: {data_type: varchar, config: {meta: {dq: {sensitive: true}}}}}
  data_tests: [{dq.expression: {arguments: {expression: id > 1}, config: {fail_calc: "max(card::integer)"}}}]
  steps:
    - {csv: "id,card\n1,ZQ-1\n", statuses: {expression: error}, hides: [ZQ-]}

a_good_row_with_a_rejected_twin_lands_again:
  dq: *keep
  columns: {id: integer}
  data_tests: [{dq.expression: {arguments: {expression: "row_number() over (partition by id) = 1"}}}]
  steps:
    - {csv: &twins "id\n1\n1\n2\n", expect: {loaded: 2}}
    - {before: "delete from {t} where id = 2", csv: *twins, expect: {loaded: 2}, opens: 0, query: *count, gives: [[2]]}

a_file_and_what_a_reader_made_of_it:
  columns: {id: integer, note: varchar}
  steps:
    - csv: "id,note\n1,\n2,NA\n"
    - {python: "[{'id': '1', 'note': ''}, {'id': '2', 'note': 'NA'}]", expect: {status: already_loaded}}
    - {python: "pd.DataFrame({'id': [1, 2], 'note': [np.nan, np.nan]})", expect: {status: already_loaded}}

a_spelling_that_the_contract_tells_apart_is_new:
  dq: {load: merge, key: [id]}
  columns:
    id: integer
    seen: {data_type: timestamp, config: {meta: {dq: {timezone: Europe/Oslo}}}}
    amount: {data_type: double, config: {meta: {dq: {decimal_mark: ","}}}}
    extra: json
  steps:
    - python: "[{'id': 1, 'seen': '2026-01-01 10:00:00', 'amount': '1.500', 'extra': '1'}]"
    - {python: "[{'id': 1, 'seen': '2026-01-01 10:00:00Z', 'amount': '1.500', 'extra': '1'}]", expect: {loaded: 1}}
    - {python: "[{'id': 1, 'seen': '2026-01-01 10:00:00Z', 'amount': 1.5, 'extra': '1'}]", expect: {loaded: 1}}
    - {python: "[{'id': 1, 'seen': '2026-01-01 10:00:00Z', 'amount': 1.5, 'extra': 1}]", expect: {loaded: 1}}
    - {python: "[{'id': 1, 'seen': '2026-01-01T10:00:00Z', 'amount': 1.5, 'extra': 1}]", expect: {status: already_loaded}}

a_retry_under_a_batch_id_that_was_used_twice:
  dq: {load: merge, key: [id]}
  columns: *states
  steps:
    - {csv: *monday, batch_id: daily}
    - {csv: "id,state\n3,open\n4,open\n", batch_id: daily}
    - {before: "delete from {t} where id = 1", csv: *monday, batch_id: daily, query: *count, gives: [[4]]}

a_retry_with_nothing_left_to_land_is_not_stale:
  dq: {<<: *keep, load: merge, key: [id]}
  columns: {id: integer, seen: {data_type: timestamptz, data_tests: [not_null]}}
  data_tests: [{dq.freshness: {arguments: {column: seen, max_lag_hours: 26}}}]
  steps:
    - {csv: &first "id,seen\n1,2026-03-02T06:00:00Z\n2,\n", batch_id: one, as_of: *march}
    - {csv: "id,seen\n1,2026-03-02T07:00:00Z\n", batch_id: two, as_of: *march}
    - {csv: *first, batch_id: one, as_of: *march, expect: {status: already_loaded}}

a_test_that_blames_only_what_an_older_version_cures:
  dq: {load: merge, key: id, newer_by: v, row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: integer, code: {data_type: varchar, data_tests: [unique, not_null]}, v: integer}
  steps:
    - csv: "id,code,v\n1,a,5\n2,b,5\n"
    - {csv: "id,code,v\n2,q,6\n2,,7\n4,b,1\n", expect: {status: quarantined, loaded: 2}}

a_merge_that_takes_a_stored_rows_parent_away:
  dq: {load: merge, key: id}
  columns:
    id: integer
    code: varchar
    above:
      data_type: varchar
      data_tests:
        - relationships: {arguments: {to: "source('s', 'a_merge_that_takes_a_stored_rows_parent_away')", field: code}}
  steps:
    - csv: "id,code,above\n1,a,\n2,b,a\n"
    - {csv: "id,code,above\n1,z,\n", expect: {status: blocked}, says: [1 stored row]}
    - {before: "insert into {t} (id, above) values (3, 'lost')", csv: "id,code,above\n4,d,a\n", expect: {status: passed}}
