"""What mlptools knows of MLPerf: its rounds, its benchmarks and their reference convergence points."""
