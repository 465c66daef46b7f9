"""Dividing a structure into its parts, such as a liver into Couinaud's segments, by its shape."""
