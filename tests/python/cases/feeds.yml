# Feeds that correct and repeat themselves.

the_newest_version_is_a_time_not_a_text:
  dq: &versioned {load: merge, key: [id], newer_by: version}
  columns: &states {id: integer, state: varchar}
  steps:
    - python: "[{'id': 1, 'version': '2026-03-02T15:00:00+07:00', 'state': 'open'}]"
    - python: "[{'id': 1, 'version': '2026-03-02T09:00:00+00:00', 'state': 'paid'}]"
    - python: "[{'id': 1, 'version': '2026-03-02T15:30:00+07:00', 'state': 'late'}]"
      opens: 0
      query: select state from {t}
      gives: [[paid]]

the_newest_version_is_a_number_not_a_text:
  dq: *versioned
  columns: *states
  steps:
    - python: "[{'id': 1, 'version': '9', 'state': 'open'}, {'id': 1, 'version': '10', 'state': 'paid'}]"
      opens: 0
      query: select state from {t}
      gives: [[paid]]

a_version_in_hex_is_a_text:
  dq: *versioned
  columns: *states
  steps:
    - python: "[{'id': 1, 'version': v, 'state': v} for v in ('0099', '00a0', '0001')]"
      opens: 0
    - python: "[{'id': 2, 'version': '1e10', 'state': 'old'}, {'id': 1, 'version': '0098', 'state': 'old'}]"
      opens: 0
    - python: "[{'id': 2, 'version': '2000', 'state': 'new'}]"
      query: select state from {t} order by id
      gives: [["00a0"], [new]]

a_reject_is_closed_by_a_higher_number:
  dq: {<<: *versioned, row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - python: "[{'id': 1, 'version': '9', 'state': None}, {'id': 2, 'version': '1', 'state': 'open'}]"
    - {python: "[{'id': 1, 'version': '10', 'state': 'paid'}]", opens: -1}

a_key_that_a_record_lacks_keeps_its_value:
  dq: {load: merge, key: [id]}
  columns: &trees {id: integer, name: {data_type: varchar, config: {meta: {dq: {optional: true}}}}, gone: boolean}
  steps:
    - python: &two "[{'id': 1, 'name': 'ash', 'gone': False}, {'id': 2, 'name': 'elm', 'gone': False}]"
    - python: "[{'id': 1, 'gone': True}, {'id': 2, 'Name': None, 'gone': False}]"
      query: select name from {t} order by id
      gives: [[ash], [null]]
    - python: "[{'id': 1, 'Name': None, 'gone': True}, {'id': 2, 'Name': None, 'gone': False}]"
      query: select name from {t} order by id
      gives: [[null], [null]]

a_key_that_a_line_of_json_lacks_keeps_its_value:
  dq: {load: merge, key: [id]}
  columns: *trees
  steps:
    - python: *two
    - python: >-
        [file('a.jsonl', '{"id": 1, "gone": true}\n{"id": 3, "name": "fir", "gone": true}\n'),
         file('b.csv', 'id,name,gone\n2,,true\n')]
      query: select name from {t} order by id
      gives: [[ash], [null], [fir]]

an_api_that_leaves_nulls_out:
  dq: {load: merge, key: [id], absent_keys: clear}
  columns: *trees
  steps:
    - python: *two
    - {python: "[{'id': 1, 'gone': True}]", query: "select name from {t} order by id", gives: [[null], [elm]]}

pages_that_overlap:
  dq: {load: merge, key: [id]}
  columns: {id: integer, name: varchar}
  steps:
    - python: "[{'id': 1, 'name': 'ash'}, {'id': 2, 'name': 'elm'}, {'id': 2, 'name': 'elm'}]"
      opens: 0
      query: select id from {t} order by 1
      gives: [[1], [2]]
    - {python: "[{'id': 3, 'name': 'fir'}, {'id': 3, 'name': 'oak'}]", expect: {status: blocked}}

a_poll_with_nothing_new:
  dq: {min_rows: 0}
  columns: {id: integer, seen_at: timestamptz}
  data_tests: [{dq.freshness: {arguments: {column: seen_at, max_lag_hours: 2}}}]
  steps:
    - {csv: "id,seen_at\n1,2026-03-02T08:00:00Z\n", as_of: "2026-03-02T08:05:00+00:00"}
    - {csv: "id,seen_at\n", as_of: "2026-03-02T08:10:00+00:00", expect: {status: passed}}
    - {csv: "id,seen_at\n", as_of: "2026-03-02T11:00:00+00:00", expect: {status: blocked}}

a_bad_row_that_comes_in_every_lookback:
  dq: {load: merge, key: [id], row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: integer, qty: {data_type: integer, data_tests: [not_null]}}
  steps:
    - csv: "id,qty\n1,\n2,5\n"
    - {csv: "id,qty\n1,\n3,5\n", expect: {quarantined: 1}, opens: 0}
    - {csv: "id,qty\n1,x\n4,5\n", opens: 1}
    - {csv: "id,qty\n1,\n5,5\n", opens: 1} # it is newer than the one between
    - {csv: "id,qty\n1,7\n", opens: -3}

only_the_days_that_were_sent_are_replaced:
  dq: {load: replace, replace_by: [day]}
  columns: {day: date, page: varchar, views: integer}
  steps:
    - csv: "day,page,views\n2026-03-01,a,1\n2026-03-01,b,6\n2026-03-01,c,7\n2026-03-02,a,2\n2026-03-02,b,3\n"
      batch_id: first
    - {csv: "day,page,views\n2026-03-02,a,4\n", query: "select views from {t} order by 1", gives: [[1], [4], [6], [7]]}
    - csv: "day,page,views\n2026-03-01,a,1\n2026-03-01,b,6\n2026-03-01,c,7\n2026-03-02,a,2\n2026-03-02,b,3\n"
      batch_id: first
      expect: {status: already_loaded}
    - {csv: "day,page,views\n,a,4\n", expect: {status: blocked}, statuses: {key: fail}}
    - {csv: "page,views\na,4\n", expect: {status: blocked}, query: "select count(*) from {t}", gives: [[4]]}

a_value_that_another_group_has:
  dq: {load: replace, replace_by: invoice}
  columns: {invoice: integer, line_id: {data_type: integer, data_tests: [unique]}}
  steps:
    - csv: "invoice,line_id\n1,10\n2,20\n"
    - {csv: "invoice,line_id\n2,10\n", expect: {status: blocked}}
    - {csv: "invoice,line_id\n2,20\n2,21\n", expect: {status: passed}}

a_rejected_row_erases_no_group:
  dq: {load: replace, replace_by: [day], row_failures: quarantine, max_quarantine_rate: 1}
  columns: {day: date, views: {data_type: integer, data_tests: [not_null]}}
  steps:
    - csv: "day,views\n2026-03-01,1\n2026-03-02,2\n"
    - {csv: "day,views\n2026-03-01,\n2026-03-02,3\n", query: "select views from {t} order by 1", gives: [[1], [3]]}
    - {csv: "day,views\n2026-03-02,4\n", opens: 0}
    - {csv: "day,views\n2026-03-01,5\n", opens: -1}

a_key_that_moves_to_another_group:
  dq: {load: replace, replace_by: [day], key: id}
  columns: {id: integer, day: date}
  steps:
    - csv: "id,day\n1,2026-03-01\n2,2026-03-01\n3,2026-03-02\n"
    - {csv: "id,day\n1,2026-03-02\n", query: "select id, day(day) from {t} order by 1", gives: [[1, 2], [2, 1]]}

a_record_that_says_it_was_deleted:
  dq: {load: merge, key: [id], deleted_when: gone}
  columns:
    id: {data_type: integer, data_tests: [{dq.accepted_range: {arguments: {min_value: 1}}}]}
    gone: boolean
    name: {data_type: varchar, data_tests: [not_null, unique]}
    age: integer
  steps:
    - csv: "id,gone,name,age\n1,false,ash,1\n2,false,elm,1\n3,,oak,1\n"
    - csv: "id,gone,name,age\n1,true,,old\n4,false,ash,1\n9,true,ash,\n"
      expect: {status: passed, loaded: 1, deleted: 2}
      says: ["1 loaded, 2 deleted"]
      query: select id from {t} order by 1
      gives: [[2], [3], [4]]
    - {python: "[{'id': 2, 'gone': True}]", expect: {status: passed, deleted: 1}, query: "select min(id) from {t}", gives: [[3]]}
    - {python: "[{'id': 2, 'gone': True}]", expect: {status: already_loaded}}
    - {python: "[{'id': 2, 'gone': False}]", expect: {status: blocked}}
    - {python: "[{'id': None, 'gone': True}]", expect: {status: blocked}}
    - {python: "[{'id': 0, 'gone': True}]", expect: {status: blocked}}

a_deletion_is_a_version_like_any_other:
  dq: {load: merge, key: [id], newer_by: v, deleted_when: "op = 'D' -- from the change feed"}
  columns: {id: integer, v: integer, op: varchar}
  steps:
    - csv: "id,v,op\n1,5,U\n2,5,U\n3,5,U\n"
    - csv: "id,v,op\n1,4,D\n2,6,D\n3,6,D\n3,7,U\n"
      expect: {loaded: 1, deleted: 1, superseded: 2}
      opens: 0
      query: select id, v from {t} order by 1
      gives: [[1, 5], [3, 7]]
    - {csv: "id,v,op\n2,5,U\n", expect: {loaded: 0}, opens: 0, query: "select count(*) from {t}", gives: [[2]]}
    - {csv: "id,v,op\n2,7,U\n", expect: {loaded: 1}}

a_late_retry_brings_no_deleted_key_back:
  dq: {load: merge, key: [id], deleted_when: gone}
  columns: {id: integer, gone: boolean}
  steps:
    - {csv: "id,gone\n1,false\n2,false\n", batch_id: one}
    - csv: "id,gone\n1,true\n"
    - {csv: "id,gone\n1,false\n2,false\n", batch_id: one, expect: {status: already_loaded}, query: "select id from {t}", gives: [[2]]}

a_deletion_that_orphans_a_stored_row:
  dq: {load: merge, key: [id], deleted_when: gone}
  columns:
    id: integer
    gone: boolean
    boss: {data_type: integer, data_tests: [{relationships: {arguments: {to: "source('s', 'a_deletion_that_orphans_a_stored_row')", field: id}}}]}
  steps:
    - csv: "id,gone,boss\n1,false,\n2,false,1\n"
    - {csv: "id,gone,boss\n1,true,\n", expect: {status: blocked}}
    - {csv: "id,gone,boss\n1,true,\n2,true,1\n", expect: {deleted: 2}}

a_deleted_when_that_names_no_column:
  dq: {load: merge, key: [id], deleted_when: gnoe}
  columns: {id: integer}
  steps:
    - {csv: "id,gone\n1,false\n", raises: true, says: [deleted_when, gnoe]}

a_poll_of_records_that_finds_none:
  dq: {load: merge, key: [id], min_rows: 0}
  columns: {id: integer}
  steps:
    - {python: "[]", expect: {status: passed}}

partial_versions_in_one_batch_add_up:
  dq: {load: merge, key: [id], newer_by: v, deleted_when: "op = 'D'"}
  columns:
    id: integer
    v: integer
    op: &optional_text {data_type: varchar, config: {meta: {dq: {optional: true}}}}
    note: *optional_text
    tag: *optional_text
    amount: {data_type: integer, data_tests: [not_null]}
  steps:
    - python: "[{'id': n, 'v': 5, 'amount': 10, 'note': 'old', 'tag': 't'} for n in (1, 2, 4)]"
    - python: >
        [{'id': 1, 'v': 7, 'note': 'new'}, {'id': 1, 'v': 6, 'amount': 20},
         {'id': 2, 'v': 6, 'op': 'D', 'note': 'bye'}, {'id': 2, 'v': 7, 'amount': 21},
         {'id': 3, 'v': 1, 'amount': 5}, {'id': 3, 'v': 2, 'note': 'm'},
         {'id': 4, 'v': 4, 'amount': 1}, {'id': 4, 'v': 6, 'note': 'late'}]
      opens: 0
      query: select id, amount, note, tag from {t} order by 1
      gives: [[1, 20, new, t], [2, 21, null, null], [3, 5, m, null], [4, 10, late, t]]
