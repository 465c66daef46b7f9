"""The tabs, in the subset of Qt that PythonQt offers on both Qt 5 and Qt 6."""
