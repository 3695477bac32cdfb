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
