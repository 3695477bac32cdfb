name: energy
profile: energy

flags:
  send_anonymous_usage_stats: false

models:
  energy:
    +meta: {owner: energy-analytics}
    staging:
      +materialized: view
    marts:
      +materialized: table
      +post-hook: "{{ dq.audit() }}"

on-run-end: "{{ dq.record(results) }}"
