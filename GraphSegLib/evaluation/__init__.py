"""Metrics, cross-validation, measurements and reports."""
