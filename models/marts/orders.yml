models:
  - name: orders
    description: One row for each order, with the totals of its items.
    config:
      meta: {owner: finance}
    data_tests:
      - dq.expression:
          name: orders_match_their_items
          description: Both systems count whole cents, so any gap means missing or doubled items.
          arguments: {expression: amount = items_amount}
    columns:
      - name: order_id
        data_tests: [not_null, unique]
      - name: amount
        description: What the customer pays, in euros.
      - name: items_amount
        description: The sum of the order's lines, in euros.
      - name: loaded_at
        description: When the order, or the last of its items, landed.
