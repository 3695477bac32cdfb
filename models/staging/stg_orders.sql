select
    order_id,
    customer_id,
    status,
    amount,
    cast(ordered_at at time zone 'UTC' as date) as order_date,
    _loaded_at as loaded_at
from {{ source('shop', 'orders') }}
