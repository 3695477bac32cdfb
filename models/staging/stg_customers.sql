select
    customer_id,
    upper(country_code) as country_code,
    email is null as is_guest
from {{ source('shop', 'customers') }}
