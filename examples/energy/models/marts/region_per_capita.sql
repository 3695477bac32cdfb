select
    region_name,
    year,
    energy_twh * 1e6 / population as mwh_per_person,
    renewable_twh * 1e6 / population as renewable_mwh_per_person,
    renewable_share * 100 as renewable_pct
from {{ ref('region_energy') }}
