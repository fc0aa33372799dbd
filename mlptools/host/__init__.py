"""Tune the machine for a run. Each helper keeps what the user has set, and returns what it changed."""
