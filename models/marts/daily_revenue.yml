models:
  - name: daily_revenue
    description: One row for each UTC day with a sale. Cancelled orders don't count.
    config:
      meta: {owner: finance}
    data_tests:
      - dq.grain:
          arguments: {columns: [order_date]}
    columns:
      - name: revenue
        description: In euros.
        data_tests:
          - dq.accepted_range:
              description: A busy day brings about 40,000 euros. Ten times that is more likely cents than a record.
              arguments: {max_value: 400000}
              config: {severity: warn}

unit_tests:
  - name: cancelled_orders_bring_no_revenue
    model: daily_revenue
    given:
      - input: ref('orders')
        rows:
          - {order_date: 2026-03-02, status: delivered, amount: 10.00}
          - {order_date: 2026-03-02, status: placed, amount: 2.50}
          - {order_date: 2026-03-02, status: cancelled, amount: 99.00}
          - {order_date: 2026-03-03, status: cancelled, amount: 5.00}
    expect:
      rows:
        - {order_date: 2026-03-02, order_count: 2, revenue: 12.50}
