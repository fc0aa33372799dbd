"""Whether the logged seed decides a run: the tries of `mlptools reproduce`, and their comparison."""
