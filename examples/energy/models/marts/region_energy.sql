with totals as (
    select
        members.region_name,
        members.year,
        members.members,
        -- `sum` skips a null, and would pass off part of a region as the whole.
        case when count(countries.population) = members.members then sum(countries.population) end as population,
        case when count(countries.energy_twh) = members.members then sum(countries.energy_twh) end as energy_twh,
        sum(countries.renewable_twh) as renewable_twh,
        sum(countries.fossil_twh) as fossil_twh
    from {{ ref('stg_region_members') }} as members
    left join {{ ref('country_energy') }} as countries using (entity, year)
    group by members.region_name, members.year, members.members
)

select
    *,
    renewable_twh / nullif(energy_twh, 0) as renewable_share,
    fossil_twh / nullif(energy_twh, 0) as fossil_share
from totals
