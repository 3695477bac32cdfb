# A stored column changes its type only if every stored value stays the same.

a_date_that_gains_a_time:
  not_on: [postgres, ducklake]
  steps:
    - csv: "id,seen\n1,2026-03-01\n"
    - before: create view raw.of_the_times as from {t}
      csv: "id,seen\n2,2026-03-02 10:30:00\n"
      expect: {status: warned}
      says: [seen from date to timestamp]
      query: select seen::varchar from raw.of_the_times order by id
      gives: [["2026-03-01 00:00:00"], ["2026-03-02 10:30:00"]]

a_small_integer_that_overflows:
  not_on: [postgres]
  steps:
    - {before: "create table {t} as select 1::tinyint as n", csv: "n\n300\n", expect: {status: warned, loaded: 1}}

a_column_never_turns_into_text_by_itself:
  steps:
    - csv: "n\n1\n"
    - {csv: "n\nhigh\n", expect: {status: blocked}, says: ["`data_type`"]}

it_grows_only_where_columns_may_be_added:
  dq: {extra_columns: fail}
  steps:
    - {before: "create table {t} as select 1 as n", csv: "n\n1.5\n", expect: {status: blocked}}

a_fraction_beside_ids_that_a_float_would_round:
  steps:
    - csv: "n\n9007199254740993\n"
    - {csv: "n\n1.5\n", expect: {status: blocked}, query: "select n from {t}", gives: [[9007199254740993]]}

lost_digits_make_no_column_of_floats:
  steps:
    - csv: "ean\n4000000000017\n"
    - {csv: "ean\n5.01235E+12\n", expect: {status: blocked}}

a_blocked_batch_changes_no_type:
  columns: {id: {data_tests: [not_null]}}
  steps:
    - csv: "id,n\n1,1\n"
    - {csv: "id,n\n,1.5\n", expect: {status: blocked}, query: "select typeof(n) from {t}", gives: [[BIGINT]]}

a_key_that_the_contract_turns_into_text:
  dq: {load: merge, key: id}
  columns: {id: {data_type: varchar, data_tests: [unique]}, n: integer}
  steps:
    - before: create table {t} as select 7 as id, 1 as n
      csv: "id,n\n7,2\nA8,3\n"
      expect: {status: warned}
      query: select id, n from {t} order by id
      gives: [["7", 2], [A8, 3]]

text_that_a_number_would_respell:
  columns: {code: integer}
  steps:
    - before: create table {t} as select '007' as code
      csv: "code\n8\n"
      expect: {status: passed}
      query: select code from {t} order by code
      gives: [["007"], ["8"]]

a_column_that_a_key_is_built_on:
  not_on: [ducklake]
  columns: {id: bigint}
  steps:
    - {before: "create table {t} (id integer primary key)", csv: "id\n1\n", expect: {status: passed}}

a_stored_column_that_vanishes:
  columns: {id: integer, note: {config: {meta: {dq: {optional: true}}}}}
  steps:
    - csv: "id,note,colour\n1,a,red\n"
    - {csv: "id,colour\n2,red\n", expect: {status: passed}}
    - {csv: "id,note\n3,a\n", expect: {status: warned}, says: [lacks colour]}
