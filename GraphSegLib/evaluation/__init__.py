"""Scoring results against annotations, and the statistics of those scores."""
