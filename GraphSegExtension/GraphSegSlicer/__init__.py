"""The Slicer side of GraphSeg. Only `panels` imports Qt."""
