"""What `run.watch` checks, and the fingerprints that it leaves for `mlptools reproduce`."""
