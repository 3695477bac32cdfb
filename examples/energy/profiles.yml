energy:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: warehouse.duckdb
      schema: analytics
      threads: 4
      keep_open: false
      retries:
        connect_attempts: 7
        retryable_exceptions: [IOException]
