"""Deformable shape loci (Fritsch and Pizer, 1997): 2D templates of medial and boundary sites, from one example."""
