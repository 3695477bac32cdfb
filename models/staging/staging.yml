# Each source inherits these tests, so a row that would fail one never lands.
models:
  - name: stg_customers
    description: One row for each customer, without the email address.
    config:
      meta: {owner: crm}
    columns:
      - name: country_code
        description: ISO 3166, in capitals.
        data_tests:
          - has_length:  # the shop's own test, in tests/dbt/generic
              arguments: {length: 2}
  - name: stg_orders
    description: One row for each order, dated in UTC.
    config:
      meta: {owner: payments}
  - name: stg_order_items
    description: One row for each line of an order, with its amount.
    config:
      meta: {owner: fulfilment}
