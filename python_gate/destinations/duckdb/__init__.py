"""A local DuckDB file."""
