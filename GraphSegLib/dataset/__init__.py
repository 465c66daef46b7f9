"""Folders of annotated cases: their layouts, their checks and their annotation."""
