seeds:
  - name: countries
    description: One row for each country that the shop delivers to.
    config:
      meta: {owner: crm}
    columns:
      - name: country_code
        data_tests: [not_null, unique]
