"""Seghers' method: a graph of landmarks with a shape model and an appearance model."""
