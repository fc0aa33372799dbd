"""Check one log: the official verdict, its causes, and advice."""
