dq_shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: warehouse.duckdb
      schema: analytics
      threads: 4
      keep_open: false
      # One process at a time may write a DuckDB file. If a load has it, dbt tries again for about a minute.
      retries:
        connect_attempts: 7
        retryable_exceptions: [IOException]
