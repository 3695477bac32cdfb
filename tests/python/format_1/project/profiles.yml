customer:
  target: dev
  outputs:
    dev: {type: duckdb, path: warehouse.duckdb, keep_open: false}
