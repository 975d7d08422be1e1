"""Drift detectors, for peers and for `scan`."""
