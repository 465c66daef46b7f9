"""Solvers of the labelling problem. They know costs and graphs, not images."""

SOLVERS = ("dp", "dpcc", "mfa", "idp", "dual")
"""Each names a module of this package whose `solve` takes a Problem and returns its labels."""
