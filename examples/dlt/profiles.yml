dlt_example:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: warehouse.duckdb
