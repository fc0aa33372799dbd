"""A round's table, as the official summarizer makes it."""
