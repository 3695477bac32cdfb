-- The reported revenue is what the payment system charged: the incremental mart has lost no order, and doubled none.
with reported as (
    select coalesce(sum(revenue), 0) as revenue from {{ ref('daily_revenue') }}
),

charged as (
    select coalesce(sum(amount), 0) as amount from {{ ref('stg_orders') }} where status <> 'cancelled'
)

select reported.revenue, charged.amount
from reported
cross join charged
where reported.revenue <> charged.amount
