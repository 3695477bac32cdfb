"""Contract + Batch -> check results. Only this package judges data."""
