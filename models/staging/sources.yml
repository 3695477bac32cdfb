sources:
  - name: shop
    description: What the web shop's systems send each day. Every row has come through the gate.
    schema: raw
    config:
      meta:
        dq: {load: merge, row_failures: quarantine}
    tables:
      - name: customers
        description: One row for each customer, from the CRM's API.
        config:
          meta:
            owner: crm
            dq: {key: [customer_id], newer_by: updated_at}
        columns:
          - name: customer_id
            data_type: varchar
            data_tests: [not_null, unique]
          - name: email
            description: Absent for a guest.
            data_type: varchar
            config:
              meta:
                dq: {sensitive: true}
            data_tests:
              - dq.matches:
                  description: Only the shape is checked; the mail server has the last word.
                  arguments: {pattern: '[^@\s]+@[^@\s]+'}
          - name: country_code
            description: ISO 3166, two letters.
            data_type: varchar
            data_tests: [not_null]
          - name: updated_at
            data_type: timestamptz
            data_tests: [not_null]

      - name: orders
        description: One row for each order, from the payment system's daily export.
        config:
          meta:
            owner: payments
            dq:
              key: [order_id]
              min_rows: 100  # the quietest Sunday brings over twice that, so fewer means a cut-off export
              max_quarantine_rate: 0.05  # typing errors stay near 1%; five times that is a broken export
              learn_volume: true
        data_tests:
          - dq.freshness:
              description: The export is daily, and may run two hours late.
              arguments: {column: ordered_at, max_lag_hours: 26}
        columns:
          - name: order_id
            data_type: varchar
            data_tests: [not_null, unique]
          - name: customer_id
            data_type: varchar
            data_tests:
              - not_null
              - relationships:
                  arguments: {to: "source('shop', 'customers')", field: customer_id}
          - name: status
            data_type: varchar
            data_tests:
              - not_null
              - accepted_values:
                  arguments: {values: [placed, shipped, delivered, cancelled]}
          - name: amount
            description: What the customer pays, in euros.
            data_type: decimal(12,2)
            data_tests:
              - not_null
              - dq.accepted_range:
                  description: Refunds are not orders, and the checkout refuses a basket over 5,000 euros.
                  arguments: {min_value: 0, max_value: 5000}
          - name: ordered_at
            data_type: timestamptz
            data_tests: [not_null]

      - name: order_items
        description: One row for each line of an order, from the stock system's daily export.
        config:
          meta:
            owner: fulfilment
            dq: {key: [order_id, line_number]}
        data_tests:
          - dq.grain:
              arguments: {columns: [order_id, line_number]}
        columns:
          - name: order_id
            data_type: varchar
            data_tests:
              - relationships:
                  arguments: {to: "source('shop', 'orders')", field: order_id}
          - name: line_number
            data_type: integer
          - name: sku
            data_type: varchar
            data_tests: [not_null]
          - name: quantity
            data_type: integer
            data_tests:
              - not_null
              - dq.accepted_range:
                  description: The basket takes at most 99 of one product.
                  arguments: {min_value: 1, max_value: 99}
          - name: unit_price
            description: In euros.
            data_type: decimal(12,2)
            data_tests:
              - not_null
              - dq.accepted_range:
                  description: A gift costs 0; a discount lowers the price, and is never a line of its own.
                  arguments: {min_value: 0}
