"""One self-contained HTML page about logs and results."""
