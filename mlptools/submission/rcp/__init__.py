"""The check of a result's convergence against the reference convergence points (RCPs)."""
