sources:
  - name: tills
    schema: raw
    config:
      meta:
        owner: retail
        # Most of the sample's rows are bad on purpose.
        dq: {row_failures: quarantine, max_quarantine_rate: 0.8}
    tables:
      - name: shops
        columns:
          - {name: shop, data_type: varchar}
          - {name: is_open, data_type: boolean}

      - name: takings
        data_tests:
          - dbt_utils.unique_combination_of_columns: {arguments: {combination_of_columns: [shop, till]}}
          - dbt_utils.expression_is_true: {arguments: {expression: gross >= net}}
        columns:
          - name: shop
            data_type: varchar
            data_tests:
              - dbt_utils.relationships_where:
                  arguments: {to: "source('tills', 'shops')", field: shop, to_condition: is_open}
          - {name: till, data_type: integer}
          - name: shift
            data_type: varchar
            data_tests:
              - dbt_utils.not_empty_string
              - dbt_utils.not_accepted_values: {arguments: {values: [training]}}
          - name: net
            data_type: decimal(9,2)
            data_tests:
              - dbt_utils.accepted_range: {arguments: {min_value: 0}}
              - dbt_utils.at_least_one  # not a row test: real dbt runs it on the batch
          - {name: gross, data_type: "decimal(9,2)"}
