"""Ways into the logger for frameworks and their habits. Each is imported only by those who use it."""
