"""Job + Batch + TableState -> Change. Only this package judges data. `judge.py` has the order of its steps."""
