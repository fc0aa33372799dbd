"""A whole run: its settings, progress, random streams, saved state and ending."""
