"""A small real benchmark, with its own rule file."""
