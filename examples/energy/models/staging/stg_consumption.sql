select
    entity,
    code,
    year,
    primary_energy_consumption__twh as energy_twh
from {{ source('energy', 'consumption') }}
{% if var('last_year', none) is not none %}
where year <= {{ var('last_year') }}
{% endif %}
