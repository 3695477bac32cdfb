models:
  - name: stg_population
    description: One row for each entity and year. The population is null where there is only a projection.
  - name: stg_consumption
    description: One row for each entity and year, up to the var `last_year`.
  - name: stg_renewable_share
    description: One row for each entity and year, with the share as a fraction of 1.
  - name: stg_region_members
    description: One row for each region, member and year, with the member's consumption as it was delivered.
    data_tests:
      - dq.grain:
          arguments: {columns: [region_name, entity, year]}
