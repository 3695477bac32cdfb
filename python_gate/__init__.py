"""DQ Gate: your dbt tests, run before the data lands."""
