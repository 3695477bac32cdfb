sources:
  - name: s
    schema: raw
    config: {meta: {dq: {row_failures: quarantine, max_quarantine_rate: 1}}}
    tables:
      - name: parents
      - name: appended
        columns: &columns
          - {name: id, data_type: integer}
          - name: parent
            data_type: integer
            data_tests: [{relationships: {arguments: {to: "source('s', 'parents')", field: id}}}]
          - {name: amount, data_type: "decimal(9,2)"}
      - {name: merged, config: {meta: {dq: {load: merge, key: id}}}, columns: *columns}
      - {name: snapshot, config: {meta: {dq: {load: replace, key: id}}}, columns: *columns}
