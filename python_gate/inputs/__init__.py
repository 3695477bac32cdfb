"""Frames, records and files become a `Batch`, typed without loss. docs/inputs.md states the rules."""

from python_gate.inputs.staging import Staged, stage

__all__ = ["Staged", "stage"]
