"""Parallel drift detection on a labelled history."""

from peer.scan.findings import Change, Drift, Segment, Shift
from peer.scan.report import save
from peer.scan.result import Result
from peer.scan.scanning import scan

__all__ = ["Change", "Drift", "Result", "Segment", "Shift", "save", "scan"]
