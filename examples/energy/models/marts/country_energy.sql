select
    breakdown.*,
    population.population,
    breakdown.energy_twh * 1e6 / population.population as mwh_per_person
from {{ ref('energy_breakdown') }} as breakdown
left join {{ ref('stg_population') }} as population using (entity, year)
