"""dbt's manifest and profile -> Contract."""
