select
    entity,
    year,
    population__sex_all__age_all__variant_estimates as population
from {{ source('energy', 'population') }}
