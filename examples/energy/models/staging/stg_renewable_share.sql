select
    entity,
    year,
    renewables__pct_equivalent_primary_energy / 100 as renewable_share
from {{ source('energy', 'renewable_share') }}
