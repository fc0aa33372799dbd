"""What `mlptools reproduce` puts into each Python process of a try. It needs no package but the job's own torch."""
