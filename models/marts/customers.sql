with spending as (
    select
        customer_id,
        count(*) as order_count,
        sum(amount) as lifetime_value,
        max(order_date) as last_order_date
    from {{ ref('orders') }}
    where status <> 'cancelled'
    group by customer_id
)

select
    customers.customer_id,
    customers.is_guest,
    customers.country_code,
    countries.region,
    coalesce(spending.order_count, 0) as order_count,
    coalesce(spending.lifetime_value, 0) as lifetime_value,
    spending.last_order_date
from {{ ref('stg_customers') }} as customers
left join {{ ref('countries') }} as countries on countries.country_code = customers.country_code
left join spending on spending.customer_id = customers.customer_id
