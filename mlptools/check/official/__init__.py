"""Run the official rule files over a log, and read what they ask for."""
