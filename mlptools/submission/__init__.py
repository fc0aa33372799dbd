"""Check and score folders of runs, as the official package checker and summarizer do."""
