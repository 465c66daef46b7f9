"""Training and coarse-to-fine fitting: joins shape, appearance and solvers."""
