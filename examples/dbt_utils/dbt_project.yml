name: tills
profile: tills

flags:
  send_anonymous_usage_stats: false

on-run-end: "{{ dq.record(results) }}"
