"""Telling people: a `Result` or the history becomes alerts, metrics, a status, a report or a dictionary."""
