"""Programs for working on mlptools. They are not installed with it."""
