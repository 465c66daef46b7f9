"""What shapes are plausible: Gaussians on the edges of a landmark graph."""
