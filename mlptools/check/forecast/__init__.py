"""When an unfinished run will end."""
