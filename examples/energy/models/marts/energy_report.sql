select
    region_name,
    year,
    mwh_per_person,
    renewable_pct
from {{ ref('region_per_capita') }}
where region_name in ('Iberia', 'North America')
