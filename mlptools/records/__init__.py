"""The MLLOG format: records, and how they are read and written."""
