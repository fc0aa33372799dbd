"""How fast a run goes, and when it will end if it is unfinished."""
