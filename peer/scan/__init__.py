"""Parallel drift detection on a labelled history."""

from peer.scan.report import save
from peer.scan.result import Drift, Result, Segment
from peer.scan.scanning import scan

__all__ = ["Drift", "Result", "Segment", "save", "scan"]
