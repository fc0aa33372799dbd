"""Start ranks: in this process, as local processes, or through submitit."""
