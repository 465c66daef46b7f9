"""The methods that peers.py compares.

Each has train(cases, seconds, finest), which is told the time that it may take and GraphSeg's finest spacing; and
predict(model, image), which returns masks by label value or points by name.
"""
