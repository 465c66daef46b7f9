"""Fitting a graph model to a scan, correcting it with pins, and fitting two scans together."""
