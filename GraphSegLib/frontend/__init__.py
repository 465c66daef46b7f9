"""All that a user interface, such as the Slicer module, needs of the library beyond its public names."""
