"""What segmenting gives: structures, status and measurements, and their files."""
