"""Find a submission's folders, and read each of its logs once."""
