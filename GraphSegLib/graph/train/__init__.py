"""Training a graph model from examples."""
