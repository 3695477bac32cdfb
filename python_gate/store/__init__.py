"""The warehouse: its lock, landing, the quarantine and the history."""
