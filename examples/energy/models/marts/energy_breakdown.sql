select
    consumption.entity,
    consumption.year,
    consumption.energy_twh,
    -- An unknown share is not 0: both parts stay null.
    consumption.energy_twh * shares.renewable_share as renewable_twh,
    consumption.energy_twh * (1 - shares.renewable_share) as fossil_twh
from {{ ref('stg_consumption') }} as consumption
left join {{ ref('stg_renewable_share') }} as shares using (entity, year)
