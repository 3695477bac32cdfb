models:
  - name: customers
    description: One row for each customer, with their region and what they have spent.
    config:
      meta: {owner: crm}
    columns:
      - name: customer_id
        data_tests: [not_null, unique]
      - name: country_code
        data_tests:
          - relationships:
              description: A new market only leaves `region` empty, which is no reason to withhold the table.
              arguments: {to: "ref('countries')", field: country_code}
              config: {severity: warn}
      - name: lifetime_value
        description: The sum of the orders that were not cancelled, in euros.
