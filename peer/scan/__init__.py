"""Parallel drift detection on a labelled history."""

from peer.scan.report import save
from peer.scan.result import Change, Drift, Result, Segment, Shift
from peer.scan.scanning import scan

__all__ = ["Change", "Drift", "Result", "Segment", "Shift", "save", "scan"]
