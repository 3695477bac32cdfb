with mapping as (
    select
        region_name,
        entity_code,
        count(*) over (partition by region_name) as members
    from {{ source('energy', 'region_mapping') }}
)

select
    mapping.region_name,
    mapping.members,
    consumption.entity,
    consumption.year,
    consumption.energy_twh
from mapping
inner join {{ ref('stg_consumption') }} as consumption on consumption.code = mapping.entity_code
