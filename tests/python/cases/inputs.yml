# Data as it really comes. test_cases.py explains the format.

wider_lines_at_the_end:
  dq: &keep {row_failures: quarantine, max_quarantine_rate: 1}
  columns: &stock {sku: varchar, qty: integer}
  steps:
    - {csv: "sku,qty\nA,1\nB,2\nC,3,x\nD,4,y\nE,5,z\n", expect: {rows: 5, loaded: 2, quarantined: 3}}

first_quote_comes_late:
  columns: *stock
  steps:
    - python: "file('a.csv', 'sku,qty\\n' + 'bolt,1\\n' * 30000 + '\"nut, brass\",2\\n#7,3\\n')"
      query: select sku, count(*) from {t} group by 1 order by 1
      gives: [["#7", 1], [bolt, 30000], ["nut, brass", 1]]

unclosed_quote:
  dq: *keep
  columns: *stock
  steps:
    - {python: "file('a.csv', 'sku,qty\\nA,1\\n\"B,2\\n' + 'C,3\\n' * 50)", expect: {status: blocked}, statuses: {format: fail}}

as_a_spreadsheet_saves_it:
  columns: {sku: varchar, price: "decimal(9,2)", sold_on: date}
  steps:
    - python: "file('a.csv', '\\ufeffMonthly sales;;\\r\\n;;\\r\\n SKU ;Price;Sold_On\\r\\nA;1.234,50;13.02.2026\\r\\n;;\\r\\nB;3,10;01.03.2026\\r\\n')"
      expect: {status: passed, rows: 2}
      query: select sku, price::varchar, sold_on::varchar from {t} order by 1
      gives: [[A, "1234.50", "2026-02-13"], [B, "3.10", "2026-03-01"]]

day_or_month_first:
  dq: *keep
  columns: {sold_on: date}
  steps:
    - {csv: "sold_on\n01/02/2026\n03/02/2026\n", expect: {status: blocked}, says: [sold_on, format]}

day_first_is_declared:
  columns: {sold_on: {data_type: date, config: {meta: {dq: {format: "%d/%m/%Y"}}}}}
  steps:
    - {csv: "sold_on\n01/02/2026\n", query: "select sold_on::varchar from {t}", gives: [["2026-02-01"]]}

not_utf8:
  columns: *stock
  steps:
    - {python: "file('a.csv', 'sku,qty\\ncaf\\u00e9 \\u20ac,1\\n', 'cp1252')", expect: {status: blocked}, says: [encoding]}

encoding_is_declared:
  dq: {encoding: cp1252}
  columns: *stock
  steps:
    - {python: "file('a.csv', 'sku,qty\\ncaf\\u00e9 \\u20ac,1\\n', 'cp1252')", query: "select sku from {t}", gives: [["café €"]]}

not_the_file_that_was_wanted:
  columns: *stock
  steps:
    - {python: "file('a.csv', '<html><body>502 Bad Gateway</body></html>\\n')", expect: {status: blocked}}
    - {python: "file('a.csv', '')", expect: {status: blocked}}
    - {python: "file('a.csv', '').with_name('monday.csv')", expect: {status: blocked}, says: [monday.csv]}

the_path_is_only_a_path:
  columns: *stock
  steps:
    - python: "[file('qty=5/o1.csv', 'sku,qty\\nwrong,0\\n'), file('qty=5/o[1].csv', 'sku,qty\\nright,1\\n')][1]"
      query: select sku, qty from {t}
      gives: [[right, 1]]

json_key_comes_late:
  dq: *keep
  columns: {qty: integer, coupon: varchar}
  steps:
    - python: "file('a.jsonl', '{\"qty\": 3}\\n' * 25000 + '{\"qty\": 4, \"coupon\": \"K1\"}\\n{\"qty\": 2.6}\\n{\"qty\": \\n')"
      expect: {rows: 25003, loaded: 25001, quarantined: 2}
      query: select sum(qty)::integer, max(coupon) from {t}
      gives: [[75004, K1]]

api_envelope_and_nested_values:
  dq: {records_at: results}
  columns: {id: bigint, tags: json}
  steps:
    - python: "file('a.json', '{\"next\": null, \"results\": [{\"id\": 9007199254740993, \"tags\": {\"a\": [1]}}, {\"id\": null}]}')"
      query: select id, tags ->> '$.a[0]' from {t} order by 1
      gives: [[9007199254740993, "1"], [null, null]]

codes_stay_as_written:
  columns: {code: {data_tests: [unique]}}
  steps:
    - {csv: "code\n00420\n420\n", query: "select code from {t} order by 1", gives: [["00420"], ["420"]]}

casts_that_would_change_the_value:
  dq: *keep
  columns: {n: integer, price: "decimal(9,2)", day: date}
  steps:
    - csv: "n,price,day\n4.0,1.20,2026-03-01\n1.5,1,2026-03-01\n12_34,1,2026-03-01\n0x1F,1,2026-03-01\n1,1.239,2026-03-01\n1,1,epoch\n1,1,2026-03-01 10:30:00\n"
      expect: {loaded: 1, quarantined: 6}
      failing_rows: {type: 6}

words_are_not_nulls:
  dq: *keep
  columns: {n: integer, label: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - csv: "n,label\n1,NA\nNA,null\n3,None\n4,\n"
      expect: {loaded: 3, quarantined: 1}
      query: select n, label from {t} order by 2
      gives: [[1, NA], [3, None], [null, "null"]]

names_collide:
  columns: {qty: integer}
  steps:
    - {csv: "Qty,qty\n1,2\n", expect: {status: blocked}, says: [Qty]}

missing_values_are_not_text:
  columns: {city: {data_type: varchar, data_tests: [not_null]}}
  steps:
    - {python: "pd.DataFrame({'city': pd.Series(['Oslo', None, np.nan, pd.NA], dtype=object)})", failing_rows: {not_null: 3}}

nan_from_arrow:
  columns: {x: {data_type: double, data_tests: [not_null]}}
  steps:
    - {python: "pa.table({'x': [1.0, float('nan')]})", failing_rows: {not_null: 1}}

integers_with_a_gap:
  columns: {floor: integer, price: "decimal(9,2)"}
  steps:
    - python: "pd.DataFrame({'floor': [4.0, np.nan, 7.0], 'price': [0.1 + 0.2, 19.99, 5]})"
      query: select floor, price::varchar from {t} order by 1
      gives: [[4, "0.30"], [7, "5.00"], [null, "19.99"]]

one_decimal_is_longer:
  columns: {price: "decimal(12,3)"}
  steps:
    - python: "pd.DataFrame({'price': [Decimal('4.5')] * 2501 + [Decimal('4.125')] + [Decimal('4.5')] * 2499})"
      query: select min(price)::varchar from {t}
      gives: [["4.125"]]

mixed_objects:
  dq: *keep
  columns: {qty: {data_type: integer, data_tests: [not_null, {dq.accepted_range: {arguments: {min_value: 0}}}]}}
  steps:
    - python: "pd.DataFrame({'qty': [4, -1, 2.5, 'many', '6']})"
      expect: {loaded: 2, quarantined: 3}
      failing_rows: {type: 2, accepted_range: 1, not_null: 0}

all_null_then_text:
  columns: {id: integer}
  steps:
    - {python: "pd.DataFrame({'id': [1, 2], 'note': [None, None]})", expect: {loaded: 2}}
    - {python: "pd.DataFrame({'id': [3], 'note': ['late']})", query: "select max(note) from {t}", gives: [[late]]}

the_key_is_the_index:
  columns: {id: {data_type: integer, data_tests: [unique]}, size: varchar}
  steps:
    - {python: "pd.DataFrame({'id': [1], 'size': pd.Categorical(['S'])}).set_index('id')", expect: {status: passed}}
    - python: "pd.DataFrame({'id': [2], 'size': pd.Categorical(['XL'])})"
      query: select id, size from {t} order by 1
      gives: [[1, S], [2, XL]]

the_spelling_is_remembered:
  columns: {price: "decimal(9,2)", sold_on: date}
  steps:
    - {csv: "price;sold_on\n1.234,50;13/02/2026\n"}
    - csv: "price;sold_on\n1.500;01/03/2026\n"
      query: select price::varchar, sold_on::varchar from {t} order by 2
      gives: [["1234.50", "2026-02-13"], ["1500.00", "2026-03-01"]]
