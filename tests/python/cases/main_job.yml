# The main job. test_cases.py explains the format.

blocked_batch_leaves_the_table:
  columns:
    id: {data_type: integer, data_tests: [not_null, unique]}
    amount: {data_type: "decimal(9,2)", data_tests: [{dq.accepted_range: {arguments: {min_value: 0}}}]}
  steps:
    - python: "pd.DataFrame({'id': [1, 2], 'amount': [9.5, 0.0]})"
      expect: {status: passed, rows: 2, loaded: 2, quarantined: 0}
    - python: "pd.DataFrame({'id': [3, 3, None, 5], 'amount': [1, 2, 3, -4]})"
      expect: {status: blocked, rows: 4, loaded: 0, quarantined: 0}
      failing_rows: {not_null: 1, unique: 2, accepted_range: 1}
      says: [stock, sources.yml]
      query: select id, amount::varchar from {t} order by 1
      gives: [[1, "9.50"], [2, "0.00"]]

every_copy_and_every_reason:
  dq: &keep {row_failures: quarantine, max_quarantine_rate: 1}
  columns:
    id: {data_type: integer, data_tests: [unique]}
    amount: {data_type: double, data_tests: [{dq.accepted_range: {arguments: {min_value: 0}}}]}
  steps:
    - python: "[{'id': 1, 'amount': 5}, {'id': 2, 'amount': -1}, {'id': 2, 'amount': 7}, {'id': 3, 'amount': -2}]"
      expect: {status: quarantined, rows: 4, loaded: 1, quarantined: 3}
      failing_rows: {unique: 2, accepted_range: 2}
      query: select id from {t}
      gives: [[1]]

volume_is_judged_after_quarantine:
  dq: {<<: *keep, min_rows: 3}
  columns: {id: {data_type: integer, data_tests: [not_null]}, note: varchar}
  steps:
    - csv: "id,note\n1,a\n2,b\n,c\n"
      expect: {status: blocked, loaded: 0, quarantined: 0}
      statuses: {volume: fail}

renamed_field_is_not_quarantined_away:
  dq: {row_failures: quarantine}
  columns: {id: integer, customer: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - python: "[{'id': n, 'client': 'c'} for n in range(20)]"
      expect: {status: blocked}
      statuses: {schema: fail}
      says: [customer]
    - python: "[{'id': n, 'customer': 'c' if n < 15 else None} for n in range(20)]"
      expect: {status: blocked}
      statuses: {quarantine_rate: fail}
    - python: "[{'id': n, 'customer': 'c' if n < 19 else None} for n in range(20)]"
      expect: {status: quarantined, loaded: 19, quarantined: 1}

stale_batch_is_never_quarantined:
  dq: *keep
  columns: {seen_at: timestamptz}
  data_tests: [{dq.freshness: {arguments: {column: seen_at, max_lag_hours: 26}}}]
  steps:
    - {csv: "seen_at\n2026-03-01T06:00:00Z\n", as_of: "2026-03-02T09:00:00+00:00", expect: {status: blocked}}
    - {csv: "seen_at\n2026-03-01T08:00:00Z\n", as_of: "2026-03-02T09:00:00+00:00", expect: {status: passed}}
