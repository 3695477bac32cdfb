sources:
  - name: energy
    description: Yearly figures in the layout of Our World in Data. Each file holds all years, and replaces the last.
    schema: raw
    config:
      meta:
        owner: energy-data
        # Aggregates such as "Africa" have no code, so the entity's name is the key.
        dq: {load: replace, key: [entity, year]}
    tables:
      - name: population
        description: One row for each entity and year, with an estimate for the past or a projection for the future.
        data_tests:
          - dq.grain:
              arguments: {columns: [entity, year]}
        columns:
          - {name: entity, data_type: varchar}
          - {name: code, data_type: varchar}
          - {name: year, data_type: integer}
          - name: population__sex_all__age_all__variant_estimates
            description: People. The world's figure doesn't fit 32 bits.
            data_type: bigint
            data_tests:
              - dq.accepted_range:
                  description: The models divide by it.
                  arguments: {min_value: 1}
          - name: population__sex_all__age_all__variant_medium
            description: A projection, which the models don't use.
            data_type: bigint

      - name: consumption
        description: One row for each entity and year.
        data_tests:
          - dq.grain:
              arguments: {columns: [entity, year]}
        columns:
          - {name: entity, data_type: varchar}
          - {name: code, data_type: varchar}
          - {name: year, data_type: integer}
          - name: primary_energy_consumption__twh
            description: Terawatt-hours.
            data_type: double
            data_tests:
              - not_null
              - dq.accepted_range:
                  description: The whole world uses under 200,000 TWh a year, so five times that is a wrong unit.
                  arguments: {min_value: 0, max_value: 1000000}

      - name: renewable_share
        description: One row for each entity and year whose share is known.
        data_tests:
          - dq.grain:
              arguments: {columns: [entity, year]}
        columns:
          - {name: entity, data_type: varchar}
          - {name: code, data_type: varchar}
          - {name: year, data_type: integer}
          - name: renewables__pct_equivalent_primary_energy
            description: Percent of primary energy.
            data_type: double
            data_tests:
              - dq.accepted_range:
                  description: It is a percentage.
                  arguments: {min_value: 0, max_value: 100}

      - name: region_mapping
        description: One row for each region and member country.
        config:
          meta:
            dq: {key: [region_name, entity_code]}
        data_tests:
          - dq.grain:
              arguments: {columns: [region_name, entity_code]}
        columns:
          - name: region_entity_code
            description: Never joined on, as North America's NAM is also Namibia's code.
            data_type: varchar
          - {name: region_name, data_type: varchar}
          - name: entity_code
            data_type: varchar
            data_tests:
              - relationships:
                  arguments: {to: "source('energy', 'consumption')", field: code}
