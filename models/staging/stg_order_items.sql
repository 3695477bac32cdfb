select
    order_id,
    line_number,
    sku,
    quantity,
    quantity * unit_price as line_amount,
    _loaded_at as loaded_at
from {{ source('shop', 'order_items') }}
