"""Score results as the official summarizer does."""
