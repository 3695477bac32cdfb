tills:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: tills.duckdb
