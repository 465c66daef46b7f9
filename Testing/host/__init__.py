"""A test host for the Slicer module: Slicer's real core and views, with stand-ins for the application around them."""
