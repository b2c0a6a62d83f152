"""Finds what a shield should stop in a value, and masks what can be located.
What happens after a finding is the gate's decision."""

from axon.shields.findings import REDACTABLE, SCANS, Crossing, Detector, Evidence, Finding, Judge
from axon.shields.scanner import Scanner

__all__ = ["REDACTABLE", "SCANS", "Crossing", "Detector", "Evidence", "Finding", "Judge", "Scanner"]
