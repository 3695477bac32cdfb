name: customer
profile: customer
flags: {send_anonymous_usage_stats: false}
