"""Frames, records and files become a `Batch`, typed without loss. docs/inputs.md states the rules."""

from python_gate.inputs.staging import stage

__all__ = ["stage"]
