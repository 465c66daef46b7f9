"""What a structure looks like: the cost of each landmark at each position."""
