# Landing, retries and keys. test_cases.py explains the format.

a_retry_changes_nothing:
  columns: &items {id: {data_type: integer, data_tests: [unique]}, state: varchar}
  steps:
    - {csv: "id,state\n1,open\n2,open\n", expect: {status: passed}}
    - {csv: "id,state\n2,open\n1,open\n", expect: {status: already_loaded, loaded: 0}, query: &count "select count(*) from {t}", gives: [[2]]}
    - {before: "delete from {t}", csv: "id,state\n1,open\n2,open\n", expect: {status: passed}, query: *count, gives: [[2]]}

yesterdays_file_again:
  columns: {seen_at: timestamptz}
  data_tests: [{dq.freshness: {arguments: {column: seen_at, max_lag_hours: 26}}}]
  steps:
    - {csv: &monday "seen_at\n2026-03-02T05:00:00Z\n", as_of: "2026-03-02T08:00:00+00:00", expect: {status: passed}}
    - {csv: *monday, as_of: "2026-03-03T08:00:00+00:00", expect: {status: blocked}, query: *count, gives: [[1]]}

unique_in_the_slice_but_not_in_the_table:
  columns: *items
  steps:
    - {csv: "id,state\n1,open\n2,open\n"}
    - {csv: "id,state\n2,done\n3,open\n", expect: {status: blocked}, failing_rows: {unique: 1}, query: *count, gives: [[2]]}

merge_updates_and_keeps_the_newer:
  dq: {load: merge, key: [id], newer_by: version, row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: {data_type: integer, data_tests: [unique]}, version: integer, state: varchar}
  steps:
    - {csv: "id,version,state\n1,1,open\n2,5,done\n"}
    - csv: "id,version,state\n1,2,done\n2,4,open\n3,1,open\n,1,open\n"
      expect: {loaded: 2, quarantined: 2}
      opens: 1
      query: &states select id, state from {t} order by 1
      gives: [[1, done], [2, done], [3, open]]

merge_and_a_second_unique_column:
  dq: {load: merge, key: [id]}
  columns: {id: integer, badge: {data_type: varchar, data_tests: [unique]}}
  steps:
    - {csv: "id,badge\n1,red\n2,blue\n3,green\n"}
    - {csv: "id,badge\n1,blue\n2,red\n", expect: {status: passed}}
    - {csv: "id,badge\n4,green\n", expect: {status: blocked}}

replace_there_and_back:
  dq: {load: replace}
  columns: *items
  steps:
    - {csv: "id,state\n1,open\n"}
    - {csv: "id,state\n1,done\n"}
    - {csv: "id,state\n1,open\n", expect: {status: passed}, query: *states, gives: [[1, open]]}
    - {csv: "id,state\n", expect: {status: blocked, rows: 0}, query: *states, gives: [[1, open]]}

a_table_that_was_there_before:
  columns: {id: {data_tests: [unique]}}
  steps:
    - before: create table {t} as select 1 as id, 'old' as state
      csv: "state,id\nnew,2\n"
      expect: {status: passed}
      query: *states
      gives: [[1, old], [2, new]]

a_new_column_is_kept:
  columns: *items
  steps:
    - {csv: "id,state\n1,open\n"}
    - {csv: "id,state,depot\n2,open,north\n", expect: {status: warned}, query: "select max(depot) from {t}", gives: [[north]]}

the_same_rows_a_day_later:
  columns: {item: varchar}
  steps:
    - {csv: &sale "item\ntea\n", as_of: "2026-03-02T08:00:00+00:00"}
    - {csv: *sale, as_of: &tuesday "2026-03-03T08:00:00+00:00", expect: {status: blocked}, says: [batch_id]}
    - {csv: *sale, as_of: *tuesday, batch_id: tuesday, expect: {status: passed}, query: *count, gives: [[2]]}

merge_keeps_what_the_batch_lacks:
  dq: {load: merge, key: [id]}
  columns: {id: integer, state: varchar, email: {data_type: varchar, config: {meta: {dq: {optional: true}}}}}
  steps:
    - {csv: "id,state,email\n1,open,a@b.c\n"}
    - {csv: "id,state\n1,done\n", query: "select state, email from {t}", gives: [[done, a@b.c]]}

replace_keeps_the_last_good_version:
  dq: {load: replace, key: [id], row_failures: quarantine, max_quarantine_rate: 1}
  columns: {id: integer, state: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {csv: "id,state\n1,open\n2,open\n3,open\n4,open\n"}
    - {csv: "id,state\n1,done\n2,\n3,done\n", query: *states, gives: &kept [[1, done], [2, open], [3, done]]}
    - {csv: "id,state\n1,open\n", expect: {status: blocked}, says: [min_rows], query: *states, gives: *kept}

a_spike_between_batches:
  columns:
    year: integer
    twh: {data_type: double, data_tests: [{dq.change: {arguments: {order_by: year, max_change: 0.5}}}]}
  steps:
    - {csv: "year,twh\n2000,100\n"}
    - {csv: "year,twh\n2001,9000\n", expect: {status: blocked}}
