models:
  - name: energy_breakdown
    description: One row for each entity and year. "Fossil" is all that is not renewable, nuclear power included.
    columns:
      - name: energy_twh
        data_tests:
          - dq.change:
              name: consumption_moves_gradually
              description: Half in a year is more often a changed border or method. Wars do it too, so it only warns.
              arguments: {order_by: year, partition_by: entity, max_change: 0.5}
              config: {severity: warn}

  - name: country_energy
    description: One row for each entity and year, with its population where that is known.
    data_tests:
      - dq.grain:
          arguments: {columns: [entity, year]}
    columns:
      - name: mwh_per_person
        description: Megawatt-hours. A terawatt-hour is a million of them.
        data_tests:
          - dq.accepted_range:
              name: use_per_person_is_plausible
              description: 100 MWh is 0.1 GWh. A few cold or oil-rich countries do use more, so it only warns.
              arguments: {max_value: 100}
              config: {severity: warn}

  - name: region_energy
    description: One row for each region and year. Its shares are weighted by its members' consumption.
    data_tests:
      - dq.sums_to:
          name: shares_sum_to_one
          description: They fall short when a member's split is unknown. The tolerance is for floating point alone.
          arguments: {columns: [renewable_share, fossil_share], total: 1, tolerance: 0.000001}
      - dq.reconciles:
          name: regions_match_their_countries
          description: No member is missing, and no join has lost or doubled one. The tolerance is one megawatt-hour.
          arguments:
            expression: sum(energy_twh)
            to: ref('stg_region_members')
            group_by: [region_name, year]
            tolerance: 0.000001
    columns:
      - name: population
        description: Null unless every member has an estimate.
        data_tests:
          - not_null:
              name: every_region_has_population

  - name: region_per_capita
    description: One row for each region and year, in megawatt-hours a person.

  - name: energy_report
    description: One row for each year of Iberia and of North America.
    data_tests:
      - dq.grain:
          arguments: {columns: [region_name, year]}
