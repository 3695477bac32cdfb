sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
        config:
          meta:
            dq: {row_failures: quarantine, max_quarantine_rate: 0.5}
        columns:
          - name: id
            data_type: bigint
            data_tests: [unique, not_null]
          - name: amount
            data_type: decimal(9, 2)
            data_tests:
              - not_negative
          - name: _dlt_load_id
            data_tests: [not_null]
