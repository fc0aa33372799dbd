"""Findings and scores as text, JSON, CSV, annotations, JUnit and HTML."""
