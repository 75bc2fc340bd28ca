"""Span extraction and supporting facts: labels, loss, decoding, calibration and scoring."""
