{{ config(materialized='incremental', unique_key='order_id', incremental_strategy='delete+insert') }}

with items as (
    select
        order_id,
        sum(quantity) as units,
        sum(line_amount) as items_amount,
        max(loaded_at) as loaded_at
    from {{ ref('stg_order_items') }}
    group by order_id
),

joined as (
    select
        orders.order_id,
        orders.customer_id,
        orders.order_date,
        orders.status,
        orders.amount,
        coalesce(items.units, 0) as units,
        coalesce(items.items_amount, 0) as items_amount,
        greatest(orders.loaded_at, items.loaded_at) as loaded_at
    from {{ ref('stg_orders') }} as orders
    left join items on items.order_id = orders.order_id
)

select * from joined

{% if is_incremental() %}
-- Whatever has landed since an order was built, however old the order is: a late, replayed or backfilled row too.
where not exists (
    select 1 from {{ this }} as built where built.order_id = joined.order_id and built.loaded_at = joined.loaded_at
)
{% endif %}
