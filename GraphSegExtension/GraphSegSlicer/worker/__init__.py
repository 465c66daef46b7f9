"""Long work, in a process of its own: Python threads starve while Slicer's event loop runs."""
