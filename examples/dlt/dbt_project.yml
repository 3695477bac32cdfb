name: dlt_example
profile: dlt_example
flags:
  send_anonymous_usage_stats: false
