"""MRML nodes, without Qt. The scene is RAS; everything that leaves this package is LPS."""
