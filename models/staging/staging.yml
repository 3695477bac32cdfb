# The sources' contracts already hold these rows, so the views repeat none of their tests.
models:
  - name: stg_customers
    description: One row for each customer, without the email address.
    config:
      meta: {owner: crm}
  - name: stg_orders
    description: One row for each order, dated in UTC.
    config:
      meta: {owner: payments}
  - name: stg_order_items
    description: One row for each line of an order, with its amount.
    config:
      meta: {owner: fulfilment}
